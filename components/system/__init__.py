"""What every part needs: files, errors, events, wording and devices."""
