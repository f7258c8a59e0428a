"""What each command does. Each returns data, and prints nothing."""
