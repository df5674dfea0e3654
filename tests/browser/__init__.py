"""Tests in Chromium. Being a package lets them share one browser, closed when they are done."""
