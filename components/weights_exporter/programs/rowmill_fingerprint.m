function bucket = rowmill_fingerprint(text, buckets)
% FarmHash's Fingerprint64 of the bytes in TEXT, modulo BUCKETS. rowmill_predict uses it for a hashed column.
% Integers saturate in this language, so a 64-bit number is a row of eight bytes here, the lowest first.
  text = double(text);
  n = numel(text);
  k0 = constant('c3a5c85c97cb3127'); k1 = constant('b492b66fbe98f273'); k2 = constant('9ae16a3b2f90404f');
  word = @(at) text(mod(at, n) + (1:8));
  m = k2 + small(2 * n);
  if n < 4
    h = product(mixed(either(product(small(text(1) + 256 * text(floor(n / 2) + 1)), k2), ...
                             product(small(n + 4 * text(n)), k0))), k2);
  elseif n < 8
    h = joined(small(n) + 8 * [text(1:4), 0, 0, 0, 0], [text(n - 3:n), 0, 0, 0, 0], m);
  elseif n <= 16
    a = word(0) + k2;
    h = joined(product(turned(word(-8), 37), m) + a, product(turned(a, 25) + word(-8), m), m);
  elseif n <= 64
    a = product(word(0), k1 * (n <= 32) + k2 * (n > 32));
    c = product(word(-8), m);
    y = turned(a + word(8), 43) + turned(c, 30) + product(word(-16), k2);
    h = joined(y, a + turned(word(8) + k2, 18) + c, m);
    if n > 32
      e = product(word(16), m);
      g = product(y + word(-32), m);
      h = joined(turned(e + word(24), 43) + turned(g, 30) + product(h + word(-24), m), e + turned(word(24) + a, 18) + g, m);
    end
  else
    x = 81 * k2 + word(0); y = 81 * k1 + small(113); z = product(mixed(product(y, k2) + small(113)), k2);
    v = zeros(2, 8); w = zeros(2, 8); m = k1; nine = 1;
    starts = [0:64:n - 65, n - 64];
    for block = 1:numel(starts)
      at = starts(block);
      if block == numel(starts)
        m = k1 + small(2 * z(1)); nine = 9;
        w(1, :) = w(1, :) + small(mod(n - 1, 64)); v(1, :) = v(1, :) + w(1, :); w(1, :) = w(1, :) + v(1, :);
      end
      x = either(product(turned(x + y + v(1, :) + word(at + 8), 37), m), nine * w(2, :));
      y = product(turned(y + v(2, :) + word(at + 48), 42), m) + nine * v(1, :) + word(at + 40);
      z = product(turned(z + w(1, :), 33), m);
      v = absorbed(word, at, product(v(2, :), m), x + w(1, :));
      w = absorbed(word, at + 32, z + w(2, :), y + word(at + 16));
      [x, z] = deal(z, x);
    end
    h = joined(joined(v(1, :), w(1, :), m) + product(mixed(y), k0) + z, joined(v(2, :), w(2, :), m) + x, m);
  end
  bucket = 0;
  for byte = fliplr(h)
    bucket = mod(256 * bucket + byte, buckets);
  end
end

function x = carried(x)
  for at = 1:7
    x(at + 1) = x(at + 1) + floor(x(at) / 256);
  end
  x = mod(x(1:8), 256);
end

function x = small(value)
  x = carried([value, zeros(1, 7)]);
end

function x = constant(digits)
  x = fliplr(hex2dec(reshape(digits, 2, 8)')');
end

function x = product(a, b)
  x = carried(conv(carried(a), carried(b)));
end

function x = either(a, b)
  x = bitxor(carried(a), carried(b));
end

function x = turned(x, count)
  bits = mod(floor(carried(x) ./ 2 .^ (0:7)'), 2);
  x = 2 .^ (0:7) * reshape(circshift(bits(:), -count), 8, 8);
end

function x = mixed(x)
  top = turned(x, 47);
  x = either(x, [top(1:2), mod(top(3), 2), zeros(1, 5)]);  % The highest 17 bits, moved down.
end

function x = joined(a, b, m)
  x = product(mixed(product(either(b, mixed(product(either(a, b), m))), m)), m);
end

function pair = absorbed(word, at, a, b)
  first = a + word(at);
  total = first + word(at + 8) + word(at + 16);
  pair = [carried(total + word(at + 24)); carried(turned(b + first + word(at + 24), 21) + turned(total, 44) + first)];
end
