"""A sweep as one HTML file, with charts written directly as SVG."""
