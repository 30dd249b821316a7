#!/usr/bin/env bash
# dist.sh VERSION OS/ARCH... fills dist/ with an archive for each platform, a
# Debian package for each of Linux's, and SHA256SUMS. `make dist` runs it, and
# gives it GO_BUILD. It needs GNU tar and dpkg-deb.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=$1
shift
if [[ ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]]; then
  echo "the version \"$version\" is not like v1.2.3: tag the commit, or run make dist VERSION=v1.2.3" >&2
  exit 1
fi
# Debian sorts ~ before a release and + after it: 1.2.3~rc.1, 1.2.3, 1.2.3+4.gabcdef0.
deb_version=$(sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/; s/-/~/g' <<<"$version")
# Files get the commit's time, so that a commit always gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# programs OS/ARCH builds them in $work/OS/ARCH, unless they are there.
programs() {
  [ -d "$work/$1" ] && return
  echo "building $version for $1"
  # shellcheck disable=SC2086 # GO_BUILD is several words.
  GOOS=${1%/*} GOARCH=${1#*/} env $GO_BUILD -ldflags "-s -w -X main.version=$version" -o "$work/$1/" ./cmd/...
}

# licences prints those of Go and of each library in the programs.
licences() {
  printf 'Go\n\n%s\n' "$(cat "$(go env GOROOT)/LICENSE")"
  for platform in "$@"; do
    GOOS=${platform%/*} GOARCH=${platform#*/} CGO_ENABLED=0 go list -race=false -deps \
      -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/...
  done | sort -u | while read -r module dir; do
    printf '\n========\n%s\n\n' "$module"
    find "$dir" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -print0 | sort -z | xargs -0 cat
  done
}

archive() {
  local name=flowd_${version#v}_${1/\//_}
  mkdir "$work/$name"
  cp -r "$work/$1" "$work/$name/bin"
  cp -r "$work/manual/." "$work/completions" "$work/$name"
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
    gzip -n >"dist/$name.tar.gz"
}

deb() {
  local arch=${1#*/} root=$work/deb-${1#*/}
  install -D -t "$root/usr/bin" "$work/$1"/*
  install -D -m 644 <(sed 's|/usr/local/bin/|/usr/bin/|' examples/deploy/flowd.service) "$root/lib/systemd/system/flowd.service"
  install -D -m 644 packaging/deb/flowd.hcl "$root/etc/flowd/flowd.hcl"
  install -D -m 600 packaging/deb/default "$root/etc/default/flowd"
  install -D -m 644 "$work/completions/flowd.bash" "$root/usr/share/bash-completion/completions/flowd"
  install -D -m 644 "$work/completions/flowd.zsh" "$root/usr/share/zsh/vendor-completions/_flowd"
  install -D -m 644 "$work/completions/flowd.fish" "$root/usr/share/fish/vendor_completions.d/flowd.fish"
  mkdir -p "$root/usr/share/doc"
  cp -r --no-preserve=mode "$work/manual" "$root/usr/share/doc/flowd"

  local size
  size=$(du -sk --apparent-size "$root" | cut -f1)
  install -D -t "$root/DEBIAN" packaging/deb/{postinst,prerm,postrm}
  sed "s/@VERSION@/$deb_version/; s/@ARCH@/$arch/; s/@SIZE@/$size/" packaging/deb/control >"$root/DEBIAN/control"
  (cd "$root" && find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles && find lib usr -type f | sort | xargs md5sum >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "dist/flowd_${version#v}_$arch.deb" >/dev/null
}

rm -rf dist
mkdir dist "$work"/{manual,completions}
tar -c --exclude=flowd-data README.md CHANGELOG.md docs examples/flows examples/deploy | tar -x -C "$work/manual"
licences "$@" >"$work/manual/THIRD-PARTY-LICENSES"

host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
programs "$host"
for shell in bash zsh fish; do
  "$work/$host/flowd" completion $shell >"$work/completions/flowd.$shell"
done

for platform in "$@"; do
  programs "$platform"
  archive "$platform"
  if [[ $platform = linux/* ]]; then deb "$platform"; fi
done
(cd dist && sha256sum flowd_* | tee SHA256SUMS)
