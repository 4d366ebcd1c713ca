//! Certificates and stores for the tests, made once by OpenSSL and keytool.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

/// The CA expires before the client's certificate does. With no extensions, OpenSSL before 3.2 writes X.509 version 1.
const SCRIPT: &str = r#"
set -eu
for name in ca other-ca server; do openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $name.key; done
openssl genpkey -algorithm RSA -out client.key
for name in ca other-ca; do openssl req -x509 -key $name.key -subj /CN=ca -days 10 -out $name.pem; done
openssl req -x509 -key server.key -subj /CN=common.test -out self-signed.pem
issue() {
    key=$1 issuer=$2 days=$3 name=$4
    shift 4
    openssl req -new -key "$key.key" -subj /CN=common.test |
        openssl x509 -req -CA "$issuer.pem" -CAkey "$issuer.key" -days "$days" -out "$name.pem" "$@"
}
echo 'subjectAltName=DNS:broker.test,IP:127.0.0.1' >names
issue server ca 20 server -extfile names
issue client ca 20 client -extfile names
issue server ca 20 plain
issue server ca -1 expired
issue server other-ca 20 other-ca-issued
encrypt() { openssl pkcs8 -topk8 -in client.key -passout pass:keypass "$@" | cat - client.pem ca.pem; }
encrypt -v2 aes256 >client-pbes2.pem
encrypt -v2 des3 >client-pbes2-3des.pem
encrypt -v1 PBE-SHA1-3DES >client-pbes1.pem
bundle() { openssl pkcs12 -export -name own -inkey client.key -in client.pem -certfile ca.pem -passout pass:storepass "$@"; }
bundle -out client.p12
bundle -out legacy.p12 -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1
keytool -importkeystore -srckeystore client.p12 -srcstorepass storepass -srcalias own \
    -destkeystore client.jks -deststoretype JKS -deststorepass storepass -destkeypass keypass
keytool -importcert -noprompt -file ca.pem -keystore trust.jks -storetype JKS -storepass storepass
keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storetype PKCS12 -storepass storepass
"#;

pub static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let made = Command::new("sh").args(["-c", SCRIPT]).current_dir(&folder).output().unwrap();
    assert!(made.status.success(), "these tests need openssl and keytool: {}", String::from_utf8_lossy(&made.stderr));
    let files = std::fs::read_dir(&folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
});

pub fn properties(text: &str) -> BTreeMap<String, String> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
