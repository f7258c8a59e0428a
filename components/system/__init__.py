"""What every part needs: errors, events, wording and devices."""
