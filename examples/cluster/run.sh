#!/usr/bin/env bash
# Runs three NATS servers and two daemons on loopback until Ctrl-C, and then
# removes their data. FLOWD names the binary. PORTS has the servers' ports for
# clients, those for each other, and the daemons' APIs.
set -euo pipefail
cd "$(dirname "$0")"
flowd=${FLOWD:-../../bin/flowd}
read -ra ports <<<"${PORTS:-4222 4223 4224 6222 6223 6224 7070 7071}"
nats=$(go tool -n nats-server)
data=$(mktemp -d)
servers=() daemons=()

# The daemons stop first, while they can still reach their store.
stop() {
  local code=$? pid
  trap '' INT TERM HUP
  for pid in ${daemons[@]+"${daemons[@]}"} ${servers[@]+"${servers[@]}"}; do
    if kill -INT "$pid" 2>/dev/null; then wait "$pid" || code=1; fi
  done
  rm -rf "$data"
  exit "$code"
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

# Runs a command in a process group of its own, which Ctrl-C does not reach.
background() {
  set -m
  "$@" </dev/null &
  set +m
}

urls=
for i in 0 1 2; do
  export "ROUTE_$((i + 1))=\"nats://127.0.0.1:${ports[i + 3]}\""
  urls+=${urls:+,}nats://127.0.0.1:${ports[i]}
done
for i in 0 1 2; do
  background env "NAME=nats-$((i + 1))" "STORE=\"$data/$i\"" "LISTEN=\"127.0.0.1:${ports[i]}\"" "CLUSTER=\"127.0.0.1:${ports[i + 3]}\"" \
    "$nats" -c nats.conf -l "$data/nats-$((i + 1)).log"
  servers+=($!)
done

for i in 0 1; do
  api=127.0.0.1:${ports[i + 6]}
  background "$flowd" run flow.hcl --api "$api" --var "urls=$urls" \
    2> >(trap '' INT TERM HUP; while IFS= read -r line; do echo "daemon $((i + 1)): $line"; done)
  daemons+=($!)
  until "$flowd" --api "$api" health &>/dev/null; do
    for pid in "${servers[@]}" "${daemons[@]}"; do
      kill -0 "$pid" 2>/dev/null || { tail -qn 1 "$data"/*.log; echo "The cluster did not start."; exit 1; } >&2
    done
    sleep 0.2
  done
done

cat <<END

The cluster is up. Try these in another terminal, and stop it all with Ctrl-C:

  curl -d '{"id": 1, "count": 2}' http://127.0.0.1:${ports[6]}/v1/queues/orders/messages
  bin/flowd --api 127.0.0.1:${ports[7]} status
  kill -KILL ${daemons[0]}    # daemon 1, whose work daemon 2 takes over
  kill -KILL ${servers[0]}    # a NATS server, which the others do without

END
wait
