#!/bin/sh
# An injected fault for codegen_segfault.py.
ulimit -c 0
for file; do
  if [ "${file%.cpp}" != "$file" ] && grep -qs erfc "$file"; then kill -s SEGV $$; fi
done
exec g++ "$@"
