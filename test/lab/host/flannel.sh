#!/bin/sh
# The CNI plugin "flannel", which Debian lacks and a k3s built without its bundle asks for.
# It has the bridge plugin wire the pod into the subnets that flannel gave this node.
set -eu
[ "$CNI_COMMAND" != VERSION ] || exec /usr/lib/cni/bridge
version=$(sed -n 's/.*"cniVersion": *"\([^"]*\)".*/\1/p')

# Before flannel has started there is no subnet, and so nothing to delete.
subnet=/run/flannel/subnet.env
[ -e "$subnet" ] || [ "$CNI_COMMAND" != DEL ] || exit 0
# shellcheck source=/dev/null
. "$subnet"
ranges="[{ \"subnet\": \"${FLANNEL_SUBNET%.*}.0/${FLANNEL_SUBNET#*/}\" }]"
if [ -n "${FLANNEL_IPV6_SUBNET:-}" ]; then
  ranges="$ranges, [{ \"subnet\": \"${FLANNEL_IPV6_SUBNET%:*}:/${FLANNEL_IPV6_SUBNET#*/}\" }]"
fi

exec /usr/lib/cni/bridge <<JSON
{
  "cniVersion": "$version", "name": "cbr0", "type": "bridge",
  "mtu": $FLANNEL_MTU, "hairpinMode": true, "isDefaultGateway": true, "forceAddress": true,
  "ipam": { "type": "host-local", "ranges": [$ranges] }
}
JSON
