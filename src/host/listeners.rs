//! A node's listeners, and which of them a client with given credentials can use.

use super::node::{Properties, list};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case, as Kafka compares names.
    pub name: String,
    pub protocol: String,
    /// Where to dial it from its own host.
    pub local_host: String,
    pub port: u16,
    /// The name that its certificate carries.
    pub advertised_host: Option<String>,
    pub is_controller: bool,
}

pub fn split_address(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.trim_matches(['[', ']']), port.parse().ok()?))
}

fn endpoints<'a>(properties: &'a Properties, key: &str) -> impl Iterator<Item = (String, &'a str, u16)> + use<'a> {
    list(properties, key).filter_map(|endpoint| {
        let (name, address) = endpoint.split_once("://")?;
        let (host, port) = split_address(address)?;
        Some((name.to_uppercase(), host, port))
    })
}

pub fn listeners(properties: &Properties) -> Vec<Listener> {
    let mut bound: Vec<_> = endpoints(properties, "listeners").collect();
    if !properties.contains_key("listeners") {
        bound.push((
            "PLAINTEXT".to_owned(),
            "",
            properties.get("port").and_then(|port| port.parse().ok()).unwrap_or(9092),
        ));
    }
    let listener = |(name, host, port): (String, &str, u16)| {
        let is_controller =
            list(properties, "controller.listener.names").any(|other| other.eq_ignore_ascii_case(&name));
        let mapped = list(properties, "listener.security.protocol.map")
            .filter_map(|pair| pair.split_once(':'))
            .find(|(other, _)| other.trim().eq_ignore_ascii_case(&name));
        let protocol = match mapped {
            Some((_, protocol)) => protocol.trim().to_uppercase(),
            None if is_controller && !["SSL", "SASL_SSL", "SASL_PLAINTEXT"].contains(&&*name) => "PLAINTEXT".to_owned(),
            None => name.clone(),
        };
        let bound_host = Some(host).filter(|host| !["", "0.0.0.0", "::"].contains(host));
        let advertised = endpoints(properties, "advertised.listeners").find(|(other, ..)| *other == name);
        let advertised_host = advertised.map(|(_, host, _)| host).filter(|host| !host.is_empty()).or(bound_host);
        let local_host = bound_host.unwrap_or("localhost").to_owned();
        Listener {
            name,
            protocol,
            local_host,
            port,
            advertised_host: advertised_host.map(str::to_owned),
            is_controller,
        }
    };
    bound.into_iter().map(listener).collect()
}

pub fn inter_broker_name(properties: &Properties) -> String {
    let name = properties.get("inter.broker.listener.name").or(properties.get("security.inter.broker.protocol"));
    name.map_or("PLAINTEXT".to_owned(), |name| name.to_uppercase())
}

impl Listener {
    /// A setting as it applies to this listener: its own prefixed key beats the plain one.
    pub fn setting<'a>(&self, properties: &'a Properties, key: &str) -> Option<&'a String> {
        properties.get(&format!("{}{key}", self.prefix())).or(properties.get(key))
    }

    pub fn prefix(&self) -> String {
        format!("listener.name.{}.", self.name.to_lowercase())
    }

    pub fn accepts(&self, properties: &Properties, protocol: &str, mechanism: Option<&str>) -> bool {
        let enabled = self.setting(properties, "sasl.enabled.mechanisms").map_or("GSSAPI", String::as_str);
        self.protocol == protocol
            && mechanism.is_none_or(|wanted| enabled.split(',').any(|each| each.trim().eq_ignore_ascii_case(wanted)))
    }
}

/// The `client.properties` with which a broker talks to the others.
pub fn broker_identity(properties: &Properties) -> Option<Properties> {
    let name = inter_broker_name(properties);
    let listener = listeners(properties).into_iter().find(|listener| listener.name == name)?;
    let prefix = listener.prefix();
    let plain = properties.iter().map(|(key, value)| (key.as_str(), value));
    let own = properties.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    let mut client: Properties = plain
        .chain(own)
        .filter(|(key, _)| key.starts_with("ssl.") && listener.protocol.ends_with("SSL"))
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .collect();
    client.insert("security.protocol".into(), listener.protocol.clone());
    client.insert("bootstrap.servers".into(), format!("localhost:{}", listener.port));
    if listener.protocol.starts_with("SASL") {
        let mechanism = properties.get("sasl.mechanism.inter.broker.protocol").map_or("GSSAPI", String::as_str);
        let login = listener.setting(properties, &format!("{}.sasl.jaas.config", mechanism.to_lowercase()));
        client.extend(login.map(|login| ("sasl.jaas.config".into(), login.clone())));
        client.insert("sasl.mechanism".into(), mechanism.into());
    }
    Some(client)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::properties::parse;

    #[test]
    fn listeners_get_their_protocol_and_names() {
        let properties = parse(
            b"listeners=inside://10.0.0.1:9092, OUT://[::]:9094,CONTROLLER://:9093\nadvertised.listeners=OUT://k1:19094\n\
              listener.security.protocol.map=INSIDE:plaintext,OUT:SASL_SSL\ncontroller.listener.names=CONTROLLER\n\
              listener.name.out.sasl.enabled.mechanisms=PLAIN",
        )
        .unwrap();
        let [inside, out, controller] = &listeners(&properties)[..] else { panic!("three listeners") };
        assert_eq!((&*inside.local_host, &*inside.protocol), ("10.0.0.1", "PLAINTEXT"));
        assert_eq!((&*out.local_host, out.port, out.advertised_host.as_deref()), ("localhost", 9094, Some("k1")));
        assert!(out.accepts(&properties, "SASL_SSL", Some("PLAIN")));
        assert!(!out.accepts(&properties, "SASL_SSL", Some("SCRAM-SHA-256")));
        assert!(controller.is_controller && controller.protocol == "PLAINTEXT");
    }
}
