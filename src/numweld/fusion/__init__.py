"""From the structure of a graph to a plan. Everything here is a pure function: nothing is compiled or run."""
