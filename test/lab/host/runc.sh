#!/bin/sh
# Stands in front of runc. Pod sandboxes ask for a negative OOM score, which is
# refused on a machine without CAP_SYS_RESOURCE, so they get a score of zero.
previous=
for argument; do
  if [ "$previous" = --bundle ]; then
    sed -i 's/"oomScoreAdj":-[0-9]*/"oomScoreAdj":0/' "$argument/config.json"
  fi
  previous=$argument
done
exec /usr/sbin/runc.real "$@"
