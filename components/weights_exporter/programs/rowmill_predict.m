function [prediction, probabilities, classes, quantiles] = rowmill_predict(file)
% Predicts from the CSV files in this folder, in Octave or MATLAB, with no toolbox.
%
%   [prediction, probabilities, classes, quantiles] = rowmill_predict('IN.csv')
%
% IN.csv is a plain CSV: UTF-8, commas, a header, decimal points and ISO 8601 dates. PREDICTION has a row for each of its
% rows: numbers, or a cell array of class names. A classifier's PROBABILITIES have a column for each of its CLASSES.
% QUANTILES has a column for each level of model.quantiles, from the lowest on.
% With several labels, each result is a cell array with an entry for each label.
% Rowmill wrote this file, which is the same for every model. Text is held as UTF-8 bytes until the end.
  folder = fileparts(mfilename('fullpath'));
  manifest = jsondecode(native2unicode(uint8(read_bytes(fullfile(folder, 'manifest.json'))), 'UTF-8'));
  if manifest.version > 5
    error('rowmill:version', 'The weights are newer than this program. Use the rowmill_predict.m that came with them.');
  end
  steps = read_steps(fullfile(folder, 'preprocessing.csv'));
  [data.header, data.cells] = read_table(file);
  data.cells = trimmed(data.cells);
  data.lists = chosen(steps, 'input', 'list');
  data.missing = read_optional(fullfile(folder, 'missing.csv'), {'column', 'value'});
  data.units = read_optional(fullfile(folder, 'units.csv'), {'column', 'unit', 'low', 'high', 'fraction'});
  data.matches = read_optional(fullfile(folder, 'matching.csv'), {'column', 'key', 'row'});
  data.foldings = read_optional(fullfile(folder, 'characters.csv'), {'character', 'folded'});
  if isempty(data.cells)
    error('rowmill:table', '%s has no rows below its header.', file);
  end
  outputs = network(folder, manifest, prepared(data, steps));

  labels = as_cells(manifest.labels);
  [prediction, probabilities, classes] = deal(cell(1, numel(labels)));
  [scalings, decisions] = deal(chosen(steps, 'input', 'label'), chosen(steps, 'input', 'decision'));
  for at = 1:numel(labels)
    count = labels{at}.outputs + strcmp(labels{at}.task, 'binary');
    [prediction{at}, probabilities{at}, classes{at}] = answers(outputs(1:labels{at}.outputs, :)', ...
        scalings(1:count), chosen(decisions, 'column', scalings(1).column));
    outputs(1:labels{at}.outputs, :) = [];
    scalings(1:count) = [];
  end
  quantiles = [];
  if ~isempty(outputs)
    quantiles = answers(outputs', chosen(steps, 'input', 'quantile'), []);
  end
  if numel(labels) == 1
    [prediction, probabilities, classes] = deal(prediction{1}, probabilities{1}, classes{1});
  end
end

function [prediction, shares, classes] = answers(outputs, steps, decision)
  [shares, classes] = deal([]);
  if strcmp(steps(1).method, 'z_score')
    prediction = outputs .* str2double({steps.scale}) + str2double({steps.mean});
    lows = repmat(str2double({steps.low}), size(prediction, 1), 1);  % 0 if the label is never negative, and else NaN.
    prediction(prediction < lows) = lows(prediction < lows);
    return
  end
  shares = outputs;
  if size(outputs, 2) == 1
    shares = [1 - outputs, outputs];
  end
  if isempty(decision)
    [~, place] = max(shares, [], 2);
  elseif strcmp(decision(1).method, 'factor')
    [~, place] = max(shares .* str2double({decision.value}), [], 2);
  else
    positive = str2double(decision.index);
    place = 1 + ((shares(:, positive + 1) > str2double(decision.value)) == positive);
  end
  classes = cellfun(@(name) native2unicode(uint8(name), 'UTF-8'), {steps.value}, 'UniformOutput', false);
  if ~strcmp(steps(1).type, 'text')
    classes = str2double(classes);
  end
  prediction = reshape(classes(place), [], 1);
end

% ---------------------------------------------------------------------------------------------------- Reading files

function bytes = read_bytes(file)
  id = fopen(file, 'r');
  if id < 0
    error('rowmill:file', '%s cannot be read. Check its name.', file);
  end
  bytes = char(fread(id, [1, Inf], 'uint8'));
  fclose(id);
end

function [header, cells] = read_table(file)
  text = [read_bytes(file), char(10)];
  check_utf8(text, file);
  text = text(1 + 3 * strncmp(text, char([239, 187, 191]), 3):end);
  is_open = mod(cumsum(text == '"'), 2) == 0;
  if any(text == '"' & ~is_open & ~ismember([',', text(1:end - 1)], [',"', char([10, 13])]))
    error('rowmill:table', '%s has a quote inside a cell. Put such cells in quotes, and double those inside.', file);
  end
  is_end = is_open & (text == 10 | text == 13);
  is_spare = is_end & [true, is_end(1:end - 1)];  % The rest of a line's end, and empty lines.
  is_spare = is_spare | (text == '"' & ~(~is_open & [false, text(1:end - 1) == '"']));  % Of two quotes, one stays.
  is_cut = (is_end | (is_open & text == ',')) & ~is_spare;
  counts = diff([0, find(is_end(is_cut))]);
  if ~is_open(end) || isempty(counts) || any(counts ~= counts(1))
    error('rowmill:table', '%s should have a header, and rows with as many cells. Check its commas and quotes.', file);
  end
  kept = cumsum(~is_spare & ~is_cut);
  cells = reshape(mat2cell(text(~is_spare & ~is_cut), 1, diff([0, kept(is_cut)])), counts(1), [])';
  cells(cellfun('isempty', cells)) = {''};
  [header, cells] = deal(trimmed(cells(1, :)), cells(2:end, :));
end

function check_utf8(text, file)
% MATLAB takes any bytes, so a word in another encoding would pass for an unknown one. TEXT ends in a line break.
  bytes = [uint8(text), 0];
  [lead, next] = deal(bytes(1:end - 1), bytes(2:end));
  earlier = [0, 0, 0, lead];
  is_due = earlier(3:end - 1) >= 192 | earlier(2:end - 2) >= 224 | earlier(1:end - 3) >= 240;  % As a continuation.
  is_overlong = lead == 192 | lead == 193 | (lead == 224 & next < 160) | (lead == 240 & next < 144);
  is_no_character = (lead == 237 & next >= 160) | (lead == 244 & next >= 144) | lead > 244;
  bad = find(is_due ~= (lead >= 128 & lead < 192) | is_overlong | is_no_character, 1);
  if ~isempty(bad)
    line = 1 + sum(lead(1:bad - 1) == 10);
    error('rowmill:encoding', '%s is not UTF-8, on line %d. Save it as CSV in UTF-8.', file, line);
  end
end

function steps = read_steps(file)
  [header, cells] = read_table(file);
  steps = cell2struct(regexprep(cells, '^''', '', 'once'), header, 2);
end

function steps = read_optional(file, fields)
% A table that a model has only if it needs it.
  steps = cell2struct(cell(0, numel(fields)), fields, 2);
  if exist(file, 'file')
    steps = read_steps(file);
  end
end

function texts = trimmed(texts)
  texts = regexprep(texts, '^[ \t-\r]+|[ \t-\r]+$', '');
end

function steps = chosen(steps, field, value)
  steps = steps(strcmp({steps.(field)}, value));
end

function items = as_cells(items)
  if isstruct(items)
    items = num2cell(items);
  end
end

% ----------------------------------------------------------------------------------- From raw cells to the inputs

function inputs = prepared(data, steps)
% A map from each input's name to a matrix with a column for each row.
  inputs = containers.Map();
  numbers = chosen(steps, 'input', 'numbers');
  found = zeros(numel(numbers), size(data.cells, 1));
  for at = 1:numel(numbers)
    values = values_of(data, numbers(at));
    check_unit(data, numbers(at), values(isfinite(values)));
    found(at, :) = single(number(values, numbers(at)));
  end
  inputs('numbers') = found;
  cases = chosen(steps, 'input', 'categories');
  places = str2double({cases.index});
  found = zeros(numel(unique(places)), size(data.cells, 1));
  for at = 1:size(found, 1)
    found(at, :) = category(data, cases(places == at - 1));
  end
  inputs('categories') = found;
  names = unique({steps.input});
  for name = names(strncmp(names, 'tokens', 6))
    inputs(name{1}) = tokens(data, chosen(steps, 'input', name{1}));
  end
end

function cells = cells_of(data, step)
  name = step.column;
  if ~isempty(step.element) && ~strcmp(step.type, 'list')
    name = [name, '[', step.element, ']'];
  end
  if ~any(strcmp(data.header, name))
    error('rowmill:column', 'There is no column ''%s''. Add it, empty if it is unknown.', name);
  end
  cells = data.cells(:, find(strcmp(data.header, name), 1));
  marks = chosen(data.missing, 'column', step.column);
  for mark = {marks.value}
    cells(strcmp(cells, mark{1}) | (strcmpi(cells, mark{1}) & ~strcmp(step.type, 'text'))) = {''};
  end
end

function values = values_of(data, step)
% Numbers, with NaN for missing. A date is its UTC seconds, or one part of it.
  cells = cells_of(data, step);
  if strcmp(step.type, 'list')
    form = chosen(data.lists, 'column', step.column);
    values = cellfun(@(text) summary(items_of(text, form), step, str2double(form.element)), cells);
    return
  elseif any(strcmp(step.type, {'date', 'time'}))
    [distinct, ~, places] = unique(cells);
    values = cellfun(@(text) seconds_of(text, step.type), distinct);
    values = reshape(values(places), [], 1);
  else
    texts = without_unit(data, step, cells);
    values = as_numbers(regexprep(texts, {'^true$', '^false$', '^inf$', '^-inf$'}, {'1', '0', '1e99', '-1e99'}, 'ignorecase'));
  end
  bad = find(isnan(values) & ~ismember(lower(cells), {'', 'na', 'nan', 'null'}) & ~cellfun('isempty', cells), 1);
  if bad
    error('rowmill:cell', 'Row %d, column ''%s'': ''%s'' is no plain %s.', bad, step.column, cells{bad}, step.type);
  end
  marks = chosen(data.missing, 'column', step.column);
  values(abs(values) > realmax('single') | ismember(values, str2double({marks.value}))) = NaN;
  if strcmp(step.type, 'float')
    values = double(single(values));
  elseif ~isempty(step.part)
    is_known = ~isnan(values);
    days = floor(values(is_known) / 86400) + 719529;
    [year, month, day] = datevec(days);
    parts = struct('month', month, 'day', day, 'hour', mod(floor(values(is_known) / 3600), 24), ...
                   'weekday', mod(days - 3, 7), 'week', floor((days - datenum(year, 1, 1)) / 7));
    values(is_known) = parts.(step.part);
  end
end

function cells = without_unit(data, step, cells)
  unit = chosen(data.units, 'column', step.column);
  if ~isempty(unit)
    cells = trimmed(regexprep(cells, regexptranslate('escape', unit.unit), '', 'once'));
  end
end

function check_unit(data, step, values)
% Refuses a column that has lost its unit, if its values also leave training's range, as 0.18 does for 18%.
  unit = chosen(data.units, 'column', step.column);
  if isempty(unit) || isempty(values) || ~all(cellfun('isempty', strfind(cells_of(data, step), unit.unit)))
    return
  end
  outside = values < str2double(unit.low) | values > str2double(unit.high);
  largest = max(abs(values));
  if mean(outside) > 0.05 || (largest > 0 && largest <= str2double(unit.fraction))
    [~, example] = max(outside);
    error('rowmill:unit', ['''%s'' was in %s in training, and its numbers, like %g, are not like those. ', ...
                           'Write them in %s, with that unit.'], step.column, unit.unit, values(example), unit.unit);
  end
end

function values = as_numbers(texts)
% str2double alone would take 1,5 for 15.
  values = str2double(texts);
  values(cellfun('isempty', regexp(texts, '^[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?$', 'once'))) = NaN;
end

function seconds = seconds_of(text, type)
  seconds = NaN;
  if strcmp(type, 'time')
    text = ['1970-01-01 ', text, repmat('?', 1, isempty(text))];
  end
  if isempty(regexp(text, '^\d{4}-\d\d-\d\d([T ]\d\d?:\d\d(:\d\d[.\d]*)? ?(Z|[-+]\d\d(:?\d\d)?)?)?$', 'once'))
    return
  end
  day = sscanf(text(1:10), '%d-%d-%d')';
  clock = [sscanf(regexprep(text(12:end), '[-+Z.].*', ''), '%d:%d:%d')', 0, 0, 0];
  zone = strrep(regexp(text(12:end), '[-+].*', 'match', 'once'), ':', '');
  offset = [sscanf(zone(2:end), '%2d%2d')', 0, 0];
  is_clock = clock(2) < 60 && clock(3) <= 60 && clock(1:3) * [3600; 60; 1] <= 86400 && offset(1) <= 14 && offset(2) < 60;
  if is_clock && day(2) >= 1 && day(2) <= 12 && day(3) >= 1 && day(3) <= eomday(day(1), day(2))
    seconds = (datenum(day(1), day(2), day(3)) - 719529) * 86400 + clock(1:3) * [3600; 60; 1] ...
              - offset(1:2) * [3600; 60] * (1 - 2 * strncmp(zone, '-', 1));
  end
end

function values = number(values, step)
  if strcmp(step.method, 'is_missing')
    values = ~isfinite(values);
    return
  end
  bad = find(~(values >= 0), 1);
  if strcmp(step.method, 'offset') && ~isempty(bad)
    error('rowmill:cell', 'Row %d, column ''%s'': the exposure must be 0 or more.', bad, step.column);
  end
  values(~isfinite(values)) = str2double(step.fill);
  if strcmp(step.method, 'log')
    values = sign(values) .* log1p(abs(values));
  end
  values = (values - str2double(step.mean)) / str2double(step.scale);
  values = min(max(values, str2double(step.low)), str2double(step.high));  % An empty bound is NaN, which does nothing.
end

function rows = category(data, cases)
% Each row's row of the embedding. The cases are: unknown, missing, and then the known values.
  known = {cases(3:end).value};
  cells = cells_of(data, cases(1));
  is_missing = cellfun('isempty', cells);
  if ~strcmp(cases(1).type, 'text')
    values = values_of(data, cases(1));
    is_missing = isnan(values);
  end
  if strcmp(cases(3).method, 'hash')
    [distinct, ~, places] = unique(cells(~is_missing));
    hashes = cellfun(@(text) rowmill_fingerprint(text, str2double(known{1})), distinct);
    place = zeros(size(cells));
    place(~is_missing) = 1 + hashes(places);
  elseif strcmp(cases(3).method, 'buckets')
    place = 1 + sum(double(single(values)) >= str2double(known(2:end)), 2);
    if isempty(strfind(known{end}, '.'))  % Integers are compared exactly.
      place = 1 + sum(round(values) >= str2double(known(2:end)), 2);
    end
  elseif strcmp(cases(1).type, 'text')
    [~, place] = ismember(cells, known);
  elseif strcmp(cases(1).type, 'integer') && any(abs(str2double(known)) >= 2 ^ 53)
    [~, place] = ismember(without_zeros(cells), known);
  else
    [~, place] = ismember(values, str2double(known));
  end
  rows = str2double(cases(3).row) + place - 1;
  rows(place == 0) = str2double(cases(1).row);
  is_hashed = strcmp(cases(3).method, 'hash');
  again = ~is_missing & (place == 0 | is_hashed);
  rows(again) = near_matches(data, cases(1).column, cells(again), rows(again), is_hashed);
  rows(is_missing) = str2double(cases(2).row);
end

function rows = near_matches(data, column, texts, rows, is_hashed)
% Changes the ROWS of those TEXTS that are spelled nearly like one known value to that value's row.
  matches = chosen(data.matches, 'column', column);
  if isempty(matches) || isempty(texts)
    return
  end
  [distinct, ~, places] = unique(texts(:));
  keys = loose_keys(data, distinct);
  if is_hashed
    keys(cellfun('isempty', keys)) = {' '};
    keys = cellfun(@(key) sprintf('%d', rowmill_fingerprint(key, 2 ^ 40)), keys, 'UniformOutput', false);
  end
  [~, match] = ismember(keys(places), {matches.key});
  rows(match > 0) = str2double({matches(match(match > 0)).row});
end

function keys = loose_keys(data, texts)
% What is left of each text without letter case, Unicode form, leading zeros and a final .0.
  by_text = cellfun(@characters, texts, 'UniformOutput', false);
  parts = [cell(1, 0), by_text{:}];
  [folds, places] = ismember(parts, {data.foldings.character});
  parts(folds) = {data.foldings(places(folds)).folded};
  by_text = mat2cell(parts, 1, cellfun('length', by_text));
  keys = cellfun(@(folded) ['', folded{:}], by_text(:), 'UniformOutput', false);
  keys = without_zeros(trimmed(keys));
end

function texts = without_zeros(texts)
  texts = regexprep(texts, {'^0+([0-9])', '^-0+([0-9])', '([0-9])\.0+$'}, {'$1', '-$1', '$1'}, 'once');
end

function items = items_of(text, form)
  if strcmp(form.method, 'split') && strcmp(form.value, ' ')
    items = regexp(text, '[^ \t-\r]+', 'match');
  elseif strcmp(form.method, 'split')
    items = trimmed(regexp(text, regexptranslate('escape', strtrim(form.value)), 'split'));
  else
    stops = ['\[\]{}()', regexprep(form.value, {'([-^\\\]])', '^ $'}, {'\\$1', ' \\t-\\r'})];
    items = trimmed(regexp(text, ['"([^"\\]|\\.)*"|''([^''\\]|\\.)*''|[^ \t-\r:', stops, '][^', stops, ']*'], 'match'));
    items = regexprep(items, '^(null|NULL|None)$', '');
    for at = find(~cellfun('isempty', regexp(items, '^(".*"|''.*'')$', 'once')))
      items{at} = items{at}(2:end - 1);
      if any(items{at} == '\')
        json = ['"', regexprep(items{at}, {'\\''', '(?<!\\)"'}, {'''', '\\"'}), '"'];
        items{at} = char(unicode2native(jsondecode(native2unicode(uint8(json), 'UTF-8')), 'UTF-8'));
      end
    end
    items = trimmed(items);
  end
end

function value = summary(items, step, count)
  values = double(single(as_numbers(items)));
  value = NaN;
  if strcmp(step.part, 'item')
    if numel(values) == count
      value = values(str2double(step.element) + 1);
    end
    return
  end
  values = values(isfinite(values));
  found = struct('count', numel(values), 'sum', sum(values(:)));
  if ~isempty(values)
    found = struct('count', numel(values), 'sum', sum(values), 'mean', mean(values), 'sd', std(values, 1), ...
                   'min', min(values), 'max', max(values), 'first', values(1), 'last', values(end));
  end
  if isfield(found, step.part)
    value = found.(step.part);
  end
end

function matrix = tokens(data, steps)
  each = @(work, cells) cellfun(work, cells, 'UniformOutput', false);
  [cells, form] = deal(cells_of(data, steps(1)), chosen(data.lists, 'column', steps(1).column));
  [known, letters] = deal(chosen(steps, 'method', 'token'), chosen(steps, 'method', 'character'));
  rows = num2cell([1, str2double({known.row})]);  % The first is that of an unknown token.
  if strcmp(steps(1).method, 'bag')
    items = each(@(text) filled(items_of(text, form)), cells);
    texts = [cell(1, 0), items{:}];
    [~, places] = ismember(texts, {known.value});
    item_rows = [zeros(1, 0), rows{places + 1}];
    item_rows(places == 0) = near_matches(data, steps(1).column, texts(places == 0), item_rows(places == 0), false);
    found = mat2cell(num2cell(item_rows), 1, cellfun('length', items))';
  else
    if ~isempty(form)
      cells = each(@(text) strjoin(items_of(text, form), ' '), cells);
    end
    folded = looked_up(each(@(text) characters(text(1:min(end, 10000))), cells), {letters.value}, [{' '}, {letters.part}]);
    words = each(@(parts) regexp(['', parts{:}], '[^ ]+', 'match'), folded);
    found = cellfun(@candidates, words, looked_up(words, {known.value}, rows), 'UniformOutput', false);
    found = looked_up(found, {known.value}, rows);
  end
  matrix = zeros(str2double(steps(1).value), numel(cells));
  for at = 1:numel(cells)
    token_rows = [found{at}{:}];
    if strcmp(steps(1).method, 'text')
      token_rows = unique(token_rows(token_rows > 1), 'stable');
    end
    count = min(numel(token_rows), size(matrix, 1));
    matrix(1:count, at) = token_rows(1:count);
  end
end

function items = filled(items)
  items = reshape(items(~cellfun('isempty', items)), 1, []);
end

function parts = characters(text)
  parts = cell(1, 0);
  if ~isempty(text)
    parts = mat2cell(text, 1, diff([find(text < 128 | text >= 192), numel(text) + 1]));
  end
end

function found = candidates(words, rows)
% The words, each two neighbours, and the trigrams of the unknown words.
  found = [words, cellfun(@(one, other) [one, ' ', other], words(1:end - 1), words(2:end), 'UniformOutput', false)];
  for at = find([rows{:}] == 1)
    parts = characters(['<', words{at}, '>']);
    found = [found, arrayfun(@(first) ['#', parts{first:first + 2}], 1:numel(parts) - 2, 'UniformOutput', false)]; %#ok
  end
end

function found = looked_up(lists, keys, values)
% For each row's list of texts, their values. The first of VALUES is for what is not among the KEYS.
  [~, places] = ismember([cell(1, 0), lists{:}], keys);
  found = mat2cell(reshape(values(places + 1), 1, []), 1, cellfun('length', lists))';
end

% ------------------------------------------------------------------------------------------------------ The network
% Arrays have their axes in the reverse of the manifest's order, so that the last one runs fastest, as in the files.

function outputs = network(folder, manifest, inputs)
  [layers, shapes, weights] = deal(as_cells(manifest.layers), containers.Map(), {});
  for at = 1:numel(layers)
    shape = reshape(layers{at}.shape, 1, []);
    if ~any(isnan(shape))  % The rows' axis is the first, unless a null stands for it.
      shape = [NaN, shape];
    end
    shapes(layers{at}.name) = shape;
    weights{at} = struct('bias', 0, 'gamma', 1, 'beta', 0);
    for weight = reshape(as_cells(layers{at}.weights), 1, [])
      values = sscanf(strrep(read_bytes(fullfile(folder, weight{1}.file)), ',', ' '), '%f');
      weights{at}.(weight{1}.name) = reshape(double(single(values)), [flipud(weight{1}.shape(:))', 1]);
    end
  end
  [outputs, count] = deal([], size(inputs('numbers'), 2));
  step = 256 - 248 * any(cellfun(@(layer) strcmp(layer.type, 'Conv2D'), layers));  % Their windows take much memory.
  for first = 1:step:count
    found = containers.Map();
    rows = min(step, count - first + 1);
    sizes_of = @(name) fliplr(shapes(name));
    for at = 1:numel(layers)
      layer = layers{at};
      if isempty(layer.inputs)
        whole = inputs(layer.name);
        found(layer.name) = whole(:, first:first + rows - 1);
      else
        given = cellfun(@(name) found(name), layer.inputs, 'UniformOutput', false);
        found(layer.name) = apply_layer(layer, given, sizes_of(layer.inputs{1}), sizes_of(layer.name), rows, weights{at});
      end
    end
    outputs = [outputs, found(manifest.outputs{1})]; %#ok
  end
end

function y = apply_layer(layer, inputs, sizes, new_sizes, rows, w)
% SIZES are those of the first input and NEW_SIZES those of the output, with NaN for the rows.
  sizes(isnan(sizes)) = rows;
  new_sizes(isnan(new_sizes)) = rows;
  x = inputs{1};
  by_last = reshape(x, sizes(1), []);
  if isfield(w, 'constant')
    inputs{end + 1} = w.constant;
  end
  switch layer.type
    case 'Dense'
      y = w.kernel * by_last;
    case 'EinsumDense'
      y = einsum(regexp(layer.equation, '[a-z]+', 'match'), x, w.kernel);
    case 'Embedding'
      y = w.embeddings(:, floor(x(:)) + 1);
    case 'Conv2D'
      y = permute(windows(x, layer, [size(w.kernel, 4), size(w.kernel, 3)], 0), [1, 3, 2]);
      y = reshape(w.kernel, size(w.kernel, 1), []) * reshape(y, [], size(y, 3));
    case 'MaxPooling2D'
      y = max(windows(x, layer, layer.pool_size, -Inf), [], 3);
    case 'AveragePooling2D'
      y = sum(windows(x, layer, layer.pool_size, 0), 3) ./ sum(windows(ones(size(x)), layer, layer.pool_size, 0), 3);
    case {'GlobalAveragePooling1D', 'GlobalAveragePooling2D'}
      y = mean(reshape(x, sizes(1), [], rows), 2);
    case 'GlobalMaxPooling2D'
      y = max(reshape(x, sizes(1), [], rows), [], 2);
    case 'BatchNormalization'
      y = (by_last - w.moving_mean) ./ sqrt(w.moving_variance + layer.epsilon) .* w.gamma + w.beta;
    case 'UnitNormalization'
      y = x ./ max(sqrt(sum(x .^ 2, 2)), 1e-12);
    case 'Dot'
      y = sum(inputs{2} .* x, 2);
    case 'Add'
      y = x;
      for at = 2:numel(inputs)
        y = y + inputs{at};
      end
    case 'Subtract'
      y = x - inputs{2};
    case 'Multiply'
      y = x .* inputs{2};
    case 'Greater'
      y = double(x > inputs{2});
    case 'Square'
      y = x .^ 2;
    case 'Clip'
      y = min(max(x, layer.x_min), layer.x_max);
    case 'Sum'
      y = sum(x, numel(sizes) - layer.axis);
    case 'Sort'
      y = sort(x, 1);
    case 'Take'
      axis = numel(sizes) - layer.axis;
      y = reshape(x, prod(sizes(1:axis - 1)), sizes(axis), []);
      y = y(:, inputs{2}(:) + 1, :);
    case 'Transpose'
      y = permute(x, numel(sizes) - flipud(layer.axes(:))');
    case 'Concatenate'
      y = cat(1, inputs{:});
    case 'RepeatVector'
      y = repmat(x, layer.shape(1), 1);
    case 'Permute'
      y = permute(x, [numel(sizes) - flipud(layer.dims(:))', numel(sizes)]);
    case 'Rescaling'
      y = x * layer.scale + layer.offset;
    case 'Log'
      y = log(x);
    case {'ReLU', 'Softmax'}
      y = activated(by_last, lower(layer.type));
    case {'Activation', 'Dropout', 'SpatialDropout2D', 'Flatten', 'Reshape', 'Identity', 'Cast'}
      y = x;
    otherwise
      error('rowmill:layer', 'This program does not know the layer %s.', layer.type);
  end
  y = reshape(y, [new_sizes, 1]) + w.bias;
  if isfield(layer, 'activation')
    y = activated(y, layer.activation);
  end
end

function y = einsum(letters, x, kernel)
% LETTERS name the axes of X, of the kernel and of the result.
  [of_x, of_kernel, of_y] = deal(fliplr(letters{1}), fliplr(letters{2}), fliplr(letters{3}));
  [is_in_x, is_in_y] = deal(ismember(of_kernel, of_x), ismember(of_kernel, of_y));
  [summed, shared, new] = deal(of_kernel(~is_in_y), of_kernel(is_in_x & is_in_y), of_kernel(~is_in_x));
  free = of_x(~ismember(of_x, of_kernel));
  sizes([of_x, of_kernel]) = [arrayfun(@(at) size(x, at), 1:numel(of_x)), arrayfun(@(at) size(kernel, at), 1:numel(of_kernel))];
  order = @(wanted, axes) [arrayfun(@(letter) find(axes == letter), wanted), numel(axes) + 1];
  x = reshape(permute(x, order([summed, free, shared], of_x)), prod(sizes(summed)), [], prod(sizes(shared)));
  kernel = reshape(permute(kernel, order([new, summed, shared], of_kernel)), prod(sizes(new)), [], prod(sizes(shared)));
  y = zeros(size(kernel, 1), size(x, 2), size(x, 3));
  for at = 1:size(x, 3)
    y(:, :, at) = kernel(:, :, at) * x(:, :, at);
  end
  y = permute(reshape(y, [sizes([new, free, shared]), 1]), order(of_y, [new, free, shared]));
end

function seen = windows(x, layer, extent, padding)
% What each output of a convolution or a pooling sees: (channels, outputs and rows, places in the window).
  gaps = [1, 1];
  if isfield(layer, 'dilation_rate')
    gaps = layer.dilation_rate;
  end
  [down, across] = deal((0:layer.shape(1) - 1) * layer.strides(1), (0:layer.shape(2) - 1) * layer.strides(2));
  had = [size(x, 3), size(x, 2)];
  needs = max([down(end), across(end)] + (extent(:)' - 1) .* gaps(:)' + 1 - had, 0);
  padded = repmat(padding, [size(x, 1), had(2) + needs(2), had(1) + needs(1), size(x, 4)]);
  padded(:, floor(needs(2) / 2) + (1:had(2)), floor(needs(1) / 2) + (1:had(1)), :) = x;
  seen = zeros(size(x, 1), numel(down) * numel(across) * size(x, 4), prod(extent));
  for at = 0:prod(extent) - 1
    part = padded(:, 1 + across + mod(at, extent(2)) * gaps(2), 1 + down + floor(at / extent(2)) * gaps(1), :);
    seen(:, :, at + 1) = reshape(part, size(x, 1), []);
  end
end

function y = activated(x, name)
  ways = struct('linear', @() x, 'relu', @() max(x, 0), 'relu6', @() min(max(x, 0), 6), ...
                'leaky_relu', @() max(x, 0.2 * x), 'elu', @() max(x, 0) + expm1(min(x, 0)), ...
                'selu', @() 1.05070098 * (max(x, 0) + 1.67326324 * expm1(min(x, 0))), ...
                'gelu', @() x .* (1 + erf(x / sqrt(2))) / 2, 'silu', @() x ./ (1 + exp(-x)), ...
                'softplus', @() max(x, 0) + log1p(exp(-abs(x))), 'tanh', @() tanh(x), 'sigmoid', @() 1 ./ (1 + exp(-x)), ...
                'exponential', @() exp(x), 'softmax', @() exp(x - max(x, [], 1)) ./ sum(exp(x - max(x, [], 1)), 1));
  way = ways.(name);
  y = way();
end
