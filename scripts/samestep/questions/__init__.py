"""Questions say what to measure next, and when they are answered. Each is a pure function of the log."""
