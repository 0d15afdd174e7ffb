"""The page that `hedgerow report` writes. Importing `page` or `sections` needs the extra `plot`."""
