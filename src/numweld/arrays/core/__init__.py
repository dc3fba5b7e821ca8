"""The array, its layout, and where its memory is. Only this folder sees the fields of an array."""
