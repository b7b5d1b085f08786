"""Turns arrays, tables and files into batches of checked rows.

`source.open_source` is the way in. It lists the columns in use and their roles (`request`, `roles`), and opens the data
(`memory`, `files`) as fragments. A fragment gives loaders, and each loader reads some rows and passes them to
`checking.check`, which returns a `Batch`. `batch` defines the types that the engine sees.
"""
