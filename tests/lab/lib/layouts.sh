# shellcheck shell=bash disable=SC2154
# Rearranges a host that has Apache's layout, and has not booted yet, the way a vendor's packages would.

# lay_out HOST LAYOUT UNIT CONFIG-FOLDER
lay_out() {
    local root
    root=$(root_of "$1")
    tar -C "$here/layouts/$2" -c --owner=0 --group=0 --mode=u=rwX,go=rX . | tar -C "$root" -x
    mkdir -p "$root$4"
    mv "$root$CONFIG/server.properties" "$root$4"
    rm "$root"/etc/systemd/system/{,multi-user.target.wants/}kafka.service
    ln -s "/usr/lib/systemd/system/$3" "$root/etc/systemd/system/multi-user.target.wants/"
}

lay_out_confluent() {
    lay_out "$1" confluent confluent-kafka.service /etc/kafka
    in_root "$1" sh -ec 'groupadd --system confluent
        useradd --system --gid confluent cp-kafka
        chown -R cp-kafka:confluent /var/lib/kafka /var/log/kafka
        chmod 640 /etc/systemd/system/confluent-kafka.service.d/override.conf'
}

lay_out_arenadata() {
    lay_out "$1" arenadata kafka.service /etc/kafka/conf
    in_root "$1" sh -ec 'cp /opt/kafka/bin/* /usr/lib/kafka/bin
        cp /opt/kafka/config/*log4j* /etc/kafka/conf
        ln -s /opt/kafka/libs /usr/lib/kafka/libs
        ln -s /etc/kafka/conf /usr/lib/kafka/config'
}
