#!/bin/sh
# Stands for the release that wrote the record, so that the record hashes only small files.
exec ipu-0.1.0 "$@"
