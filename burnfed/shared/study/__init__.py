"""A study is validated data: it names a model for each task, and never a file, a module or a URL."""
