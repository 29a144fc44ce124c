"""The steps from a program to its picture. `render.picture` puts them together.

outline (with parts, grouping) -> folding -> captions -> dot -> layout -> paint -> svg
"""
