"""Converts Parquet, Arrow and the hub's datasets into cached JSON Lines, for the binary."""
