# shellcheck shell=bash
# Debian 13's kernels, for qemu. Source it after deploy/common.sh.

# make_initrd ARCHITECTURE FLAVOUR FOLDER MODULE... writes FOLDER/kernel, and FOLDER/initrd with the files in
# FOLDER/files. Its init loads the modules and then runs standard input, with /busybox.
make_initrd() {
  local architecture=$1 flavour=$2 folder=$3 root=$TENSORD_CACHE/kernel-$2 version module name
  shift 3
  install_packages cpio kmod
  if [[ ! -d $root ]]; then
    rm -rf "$root.new"
    mkdir -p "$TENSORD_CACHE"
    make_root trixie "$architecture" "$root.new" --variant=extract --include="linux-image-$flavour,busybox-static"
    /sbin/depmod -b "$root.new/usr" "$(ls "$root.new/usr/lib/modules")"
    mv "$root.new" "$root"
  fi
  version=$(ls "$root/usr/lib/modules")
  mkdir -p "$folder/files"
  ln -s "$root/boot/vmlinuz-$version" "$folder/kernel"
  cp "$root/usr/bin/busybox" "$folder/files"
  {
    echo '#!/busybox sh'
    /sbin/modprobe -d "$root/usr" -S "$version" --show-depends -a "$@" |
      awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
      name=$(basename "$module" .xz)
      xz -dc "$module" >"$folder/files/$name"
      echo "/busybox insmod /$name"
    done
    cat
  } >"$folder/files/init"
  chmod +x "$folder/files/init"
  (cd "$folder/files" && find . | cpio --quiet -o -H newc >../initrd)
}
