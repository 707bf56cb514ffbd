"""The local web page and JSON API of `earmark serve`."""
