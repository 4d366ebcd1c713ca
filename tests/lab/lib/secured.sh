# shellcheck shell=bash disable=SC2154,SC2034
# The listeners, users, certificates and client files of a secured cluster.

SECURED_LISTENERS=(INTERNAL:9092 TLS:9094 MTLS:9095 PLAIN:9096 SCRAM:9097)
KEYS=/opt/kafka/config/ssl
STORE_PASSWORD=store-secret
SCRAM_USERS=()
for user in admin limited; do
    SCRAM_USERS+=(--add-scram="SCRAM-SHA-"{256,512}"=[name=$user,password=$user-secret]")
done
PLAIN_MODULE='org.apache.kafka.common.security.plain.PlainLoginModule required'
SCRAM_MODULE='org.apache.kafka.common.security.scram.ScramLoginModule required'

secured_properties() {
    local own_login="$PLAIN_MODULE username=\"broker\" password=\"broker-secret\" user_broker=\"broker-secret\";"
    # Clients of the TLS listener show no certificate, so Kafka knows them as ANONYMOUS.
    cat <<PROPERTIES
listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT,INTERNAL:SASL_PLAINTEXT,TLS:SSL,MTLS:SSL,PLAIN:SASL_PLAINTEXT,SCRAM:SASL_SSL
inter.broker.listener.name=INTERNAL

# Security
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:broker;User:admin;User:ANONYMOUS
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
sasl.mechanism.controller.protocol=PLAIN
listener.name.controller.plain.sasl.jaas.config=$own_login
listener.name.internal.plain.sasl.jaas.config=$own_login
listener.name.plain.plain.sasl.jaas.config=$PLAIN_MODULE user_admin="admin-secret" user_limited="limited-secret";
listener.name.scram.sasl.enabled.mechanisms=SCRAM-SHA-256,SCRAM-SHA-512
listener.name.scram.scram-sha-256.sasl.jaas.config=$SCRAM_MODULE;
listener.name.scram.scram-sha-512.sasl.jaas.config=$SCRAM_MODULE;
listener.name.mtls.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)\$/\$1/,DEFAULT
$(store keystore p12 "$KEYS/server")
$(store truststore p12 "$KEYS/ca")
PROPERTIES
}

# store keystore|truststore pem|p12|jks PATH-WITHOUT-SUFFIX
store() {
    local -A type_of=([pem]=PEM [p12]=PKCS12 [jks]=JKS)
    printf '%s\n' "ssl.$1.type=${type_of[$2]}" "ssl.$1.location=$3.$2"
    [[ $2 == pem ]] || echo "ssl.$1.password=$STORE_PASSWORD"
}

# sasl_client PROTOCOL MECHANISM USER
sasl_client() {
    local module=$SCRAM_MODULE
    [[ $2 != PLAIN ]] || module=$PLAIN_MODULE
    printf '%s\n' "security.protocol=$1" "sasl.mechanism=$2" \
        "sasl.jaas.config=$module username=\"$3\" password=\"$3-secret\";"
}

# client_file FILE PORT LINES...
client_file() {
    printf '%s\n' "bootstrap.servers=$(commas "${first_cluster[@]/%/:$2}")" "${@:3}" >"$1.properties"
}

# write_clients STORES FOLDER PATH: FOLDER gets the client files, whose readers know it as PATH.
write_clients() {
    local folder=$2 path=$3 format user bits
    mkdir -p "$folder"
    cp "$1"/{ca,admin,limited}.{pem,p12,jks} "$folder"
    for format in pem p12 jks; do
        client_file "$folder/tls-$format" 9094 security.protocol=SSL "$(store truststore $format "$path/ca")"
        for user in admin limited; do
            client_file "$folder/$user-mtls-$format" 9095 security.protocol=SSL \
                "$(store truststore $format "$path/ca")" "$(store keystore $format "$path/$user")"
        done
    done
    for user in admin limited; do
        client_file "$folder/$user-plain" 9096 "$(sasl_client SASL_PLAINTEXT PLAIN $user)"
        for bits in 256 512; do
            client_file "$folder/$user-scram-$bits" 9097 \
                "$(sasl_client SASL_SSL SCRAM-SHA-$bits $user)" "$(store truststore pem "$path/ca")"
        done
    done
}

make_credentials() {
    local stores host root
    stores=$(root_of client)/var/lib/certificates
    in_root client bash -s "$STORE_PASSWORD" "${hosts[@]}" <"$here/lib/certificates.sh"
    write_clients "$stores" "$state/work/clients" "$state/work/clients"
    for host in "${hosts[@]}"; do
        root=$(root_of "$host")
        write_clients "$stores" "$root$CONFIG/clients" "$CONFIG/clients"
        mkdir "$root$KEYS"
        cp "$stores/$host.p12" "$root$KEYS/server.p12"
        cp "$stores/ca.p12" "$root$KEYS"
        chroot "$root" chown -R root:kafka "$KEYS" "$CONFIG/clients"
        chmod -R u=rwX,g=rX,o= "$root$KEYS" "$root$CONFIG/clients"
    done
}
