#!/bin/sh
# What system.yml starts from: accounts, and a web server on the host's loopback with packages and archives.
mkdir -p /etc/work/results /etc/work/got /etc/work/stripped /etc/work/owned /etc/work/zipped /etc/work/local /srv/www
groupadd -g 3000 renumbered
groupadd unwanted
useradd -M -u 3001 -G users,audio changed
useradd -m -u 3002 leaver
echo old | tee /etc/work/got/stale /etc/work/got/forced >/etc/work/got/kept
chmod 600 /etc/work/got/stale

cd /srv/www || exit
mkdir -p "app-1/bin" "app-1/it's here"
echo run >app-1/bin/run
echo text >"app-1/it's here/a b"
chmod 755 app-1/bin/run
ln -s /etc/hostname app-1/link
tar --sort=name --mtime=2020-01-01 -czf app.tgz app-1
python3 -m zipfile -c app.zip app-1/bin
echo payload >file.txt
sha512sum app.tgz file.txt >sums

package() {
    mkdir -p "build/$1$2/DEBIAN" "build/$1$2/etc/work/packages"
    echo "$2" >"build/$1$2/etc/work/packages/$1"
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nProvides: any-%s\nMaintainer: lab\nDescription: lab\n' \
        "$1" "$2" "$1" >"build/$1$2/DEBIAN/control"
    dpkg-deb -Znone --build "build/$1$2" "$1$2.deb"
    {
        cat "build/$1$2/DEBIAN/control"
        printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$1$2.deb" "$(wc -c <"$1$2.deb")" "$(sha256sum "$1$2.deb" | cut -c-64)"
    } >>Packages
}
for name in fresh pinned upgraded kept removed provider; do
    package $name 1
    package $name 2
done
dpkg -i upgraded1.deb kept1.deb removed1.deb
rm -rf /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] http://127.0.0.1:8000/ ./' >/etc/apt/sources.list
echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT";' >/etc/apt/apt.conf.d/direct

for version in 1 2; do
    for name in fresh pinned upgraded removed; do
        printf '%s\n' "Name: $name" "Version: $version" 'Release: 1' 'Summary: lab' 'License: none' 'BuildArch: noarch' \
            'AutoReqProv: no' %description lab %install 'mkdir -p %{buildroot}/etc/work/rpms' \
            "echo $version >%{buildroot}/etc/work/rpms/$name" %files "/etc/work/rpms/$name" >"$name$version.spec"
    done
done
rpmbuild --quiet -bb -D "_rpmdir $PWD/rpms" -D '__os_install_post %nil' ./*.spec
createrepo_c --quiet rpms
rpm -i rpms/noarch/upgraded-1-* rpms/noarch/removed-1-*
mkdir -p /etc/yum.repos.d /etc/dnf/vars
echo 1 >/etc/dnf/vars/releasever
printf '[lab]\nname=lab\nbaseurl=http://127.0.0.1:8000/rpms\nenabled=0\n' >/etc/yum.repos.d/lab.repo

cat >/srv/answer <<'END'
read -r method path _
while IFS=': ' read -r name value && [ -n "$value" ]; do
    value=${value%?}
    case $name in
    [Cc]ontent-[Ll]ength) length=$value ;;
    [Cc]ontent-[Tt]ype | Authorization | X-*) seen="$seen$name=$value
" ;;
    esac
done
reply() { printf 'HTTP/1.1 %s\r\nConnection: close\r\n%b\r\n' "$1" "$2"; }
case $path in
/echo*) reply '201 Created' && echo "$method $path" && printf %s "$seen" | tr A-Z a-z | sort && head -c "${length:-0}" ;;
/json) reply '200 OK' 'Content-Type: application/json\r\nX-Lab-Name: one\r\n' && echo '{"brokers": [1, 2]}' ;;
/moved) reply '302 Found' 'Location: /json\r\n' ;;
*) if [ -f "/srv/www$path" ]; then
    reply '200 OK' "Content-Length: $(wc -c <"/srv/www$path")\r\n" && cat "/srv/www$path"
else reply '404 Not Found' 'Content-Length: 0\r\n'; fi ;;
esac
END
printf '[Socket]\nListenStream=127.0.0.1:8000\nAccept=yes\n' >/run/systemd/system/www.socket
printf '[Service]\nExecStart=-/bin/sh /srv/answer\nStandardInput=socket\n' >/run/systemd/system/www@.service
systemctl start www.socket
