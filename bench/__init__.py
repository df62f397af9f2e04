"""Speed and memory, as ratios beside a peer in the same run. `make bench` runs all of it."""
