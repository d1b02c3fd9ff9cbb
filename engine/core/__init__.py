"""The numerical core: tensors in and out, with no files and no labelled arrays."""
