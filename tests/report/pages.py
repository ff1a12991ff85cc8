"""Reads a written page without a browser."""

import base64
import json
import re
import zlib
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self._words = path.read_text("utf-8"), [], []
        self.feed(self.html)
        self.text = " ".join(" ".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self._words.append(data)

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)

    def samples(self, kind="candidates"):
        found = {}
        for ranges, block in re.findall(rf'<script type="text/plain" data-{kind}="(\S+)">(\S+)</script>', self.html):
            ids = [number for first, last in json.loads(ranges) for number in range(first, last + 1)]
            found |= zip(ids, json.loads(zlib.decompress(base64.b64decode(block)))["samples"], strict=True)
        return found
