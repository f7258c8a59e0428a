"""Speed and memory, measured beside other tools in one run. docs/performance.md has the results."""
