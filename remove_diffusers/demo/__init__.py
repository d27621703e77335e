"""The whole method on a laptop, with a miniature video model that ships in the package."""
