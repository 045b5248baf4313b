#!/usr/bin/env bash
# Run by check.sh, inside its root: installs the requirement $1 and uses it.
set -euxo pipefail
cd "$(mktemp -d)"

bash /given/readme_example.sh "$1" /given/README.md
rm -rf ~/.cache

printf 'prediction,label\n0.9,1\n0.6,0\n0.4,1\n0.1,0\n' >rows.csv
env/bin/recmeter eval rows.csv | grep '0\.75'

# TLS trusts the system's roots, which check.sh has given this certificate, and no others.
for name in trusted unknown; do
  coproc env/bin/recmeterd --listen 127.0.0.1:0 --tls-cert /given/$name.pem --tls-key /given/$name.key
  read -r _ _ address <&"${COPROC[0]}"
  outcome=trusted
  env/bin/recmeter health --tls --server "$address" --timeout 5s || outcome=unknown
  kill "$COPROC_PID" && wait
  [[ $outcome == "$name" ]]
done

# After the environment's own packages, so that only PyTorch and what it needs come from there.
echo /torch >"$(echo env/lib/*/site-packages)/torch.pth"
GLOO_SOCKET_IFNAME=lo env/bin/python -m torch.distributed.run --nproc-per-node 2 --local-addr 127.0.0.1 \
  --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --rdzv-conf is_host=1 /given/train_recommender.py | grep 'stopping early'
