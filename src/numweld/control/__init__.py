"""The public handles on the runtime: whatever must see pending work."""
