"""`gate`: the gate file, baselines, shards and clusters."""
