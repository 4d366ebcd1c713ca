//! Reading and changing the configs of topics, nodes and the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use kafka_protocol::protocol::StrBytes;

use super::client::Client;
use super::errors::{Action, is_gone};
use super::snapshot::{Config, Resource, Source, Type};
use super::topics::requests;
use crate::model::Result;

/// Keeps a reply with every key of every topic well below the size limit.
const RESOURCES_PER_REQUEST: usize = 2000;

/// A resource, and the new value of each key that changes.
pub type ConfigChange = (Resource, Vec<(String, Option<String>)>);

impl Client {
    /// The configs of each resource, in the order asked, with `None` for a topic that is gone.
    /// `keys` narrows them; a key that the resource lacks is left out.
    pub async fn configs(
        &self,
        resources: &[Resource],
        keys: Option<&[&str]>,
    ) -> Result<Vec<Option<BTreeMap<String, Config>>>> {
        let mut found = Vec::with_capacity(resources.len());
        for chunk in resources.chunks(RESOURCES_PER_REQUEST) {
            let reply = self.connection.call(&describe_request(chunk, keys)).await?;
            found.extend(in_order(chunk, keys, &reply.results)?);
        }
        Ok(found)
    }

    /// Changes only the keys named; `None` deletes one. A change that fails validation alone is `Failure::Input`.
    pub async fn alter_configs(
        &self,
        resource: &Resource,
        changes: &[(String, Option<String>)],
        validate_only: bool,
    ) -> Result<()> {
        self.alter_many_configs(&[(resource.clone(), changes.to_vec())], validate_only).await
    }

    /// Each resource changes whole or not at all, and by itself.
    pub async fn alter_many_configs(&self, changes: &[ConfigChange], validate_only: bool) -> Result<()> {
        const SET: i8 = 0;
        const DELETE: i8 = 1;
        let change = |(key, value): &(String, Option<String>)| {
            let config = AlterableConfig::default().with_name(key.clone().into());
            config
                .with_config_operation(if value.is_some() { SET } else { DELETE })
                .with_value(value.clone().map(Into::into))
        };
        let target = |(resource, changes): &ConfigChange| {
            let (kind, name) = address(resource);
            let target = AlterConfigsResource::default().with_resource_type(kind).with_resource_name(name);
            target.with_configs(changes.iter().map(change).collect())
        };
        for chunk in requests(changes, |(_, changes)| changes.len()) {
            let request = IncrementalAlterConfigsRequest::default().with_validate_only(validate_only);
            let reply = self.connection.call(&request.with_resources(chunk.iter().map(target).collect())).await?;
            let results: HashMap<_, _> =
                reply.responses.iter().map(|it| ((it.resource_type, it.resource_name.clone()), it)).collect();
            for (resource, _) in chunk {
                let (doing, right) = (format!("change the configs of {resource}"), right("AlterConfigs", resource));
                let action = Action { doing: &doing, right: &right };
                let result = results.get(&address(resource)).ok_or_else(|| action.unanswered())?;
                action.check_change(result.error_code, result.error_message.as_ref(), validate_only)?;
            }
        }
        Ok(())
    }
}

/// The resource's type code and name.
fn address(resource: &Resource) -> (i8, StrBytes) {
    match resource {
        Resource::Topic(name) => (2, name.clone().into()),
        Resource::Broker(id) => (4, id.to_string().into()),
        Resource::ClusterDefaults => (4, StrBytes::new()),
    }
}

fn right(operation: &str, resource: &Resource) -> String {
    format!("{operation} on {}", if let Resource::Topic(_) = resource { resource } else { &Resource::ClusterDefaults })
}

fn describe_request(resources: &[Resource], keys: Option<&[&str]>) -> DescribeConfigsRequest {
    let keys: Option<Vec<StrBytes>> = keys.map(|keys| keys.iter().map(|&key| key.to_owned().into()).collect());
    let describe = |resource| {
        let (kind, name) = address(resource);
        let resource = DescribeConfigsResource::default().with_resource_type(kind).with_resource_name(name);
        resource.with_configuration_keys(keys.clone())
    };
    let distinct: BTreeSet<&Resource> = resources.iter().collect();
    let request = DescribeConfigsRequest::default().with_include_synonyms(true);
    request.with_resources(distinct.into_iter().map(describe).collect())
}

fn in_order(
    resources: &[Resource],
    keys: Option<&[&str]>,
    results: &[DescribeConfigsResult],
) -> Result<Vec<Option<BTreeMap<String, Config>>>> {
    let results: HashMap<_, _> =
        results.iter().map(|result| ((result.resource_type, result.resource_name.clone()), result)).collect();
    let read = |resource: &Resource| {
        let doing = format!("describe the configs of {resource}");
        let action = Action { doing: &doing, right: &right("DescribeConfigs", resource) };
        let result = results.get(&address(resource)).ok_or_else(|| action.unanswered())?;
        if is_gone(result.error_code) {
            return Ok(None);
        }
        action.check(result.error_code, result.error_message.as_ref())?;
        // Kafka takes an empty list of keys to mean all of them.
        let asked = result.configs.iter().filter(|entry| keys.is_none_or(|keys| keys.contains(&entry.name.as_str())));
        Ok(Some(asked.map(|entry| (entry.name.to_string(), config(entry))).collect()))
    };
    resources.iter().map(read).collect()
}

fn config(entry: &DescribeConfigsResourceResult) -> Config {
    let text = |value: &Option<StrBytes>| value.as_ref().map(StrBytes::to_string);
    let synonyms = entry.synonyms.iter();
    Config {
        value: text(&entry.value),
        source: source(entry.config_source),
        kind: match entry.config_type {
            1 => Type::Boolean,
            2 => Type::String,
            3 => Type::Int,
            4 => Type::Short,
            5 => Type::Long,
            6 => Type::Double,
            7 => Type::List,
            8 => Type::Class,
            9 => Type::Password,
            _ => Type::Unknown,
        },
        sensitive: entry.is_sensitive,
        synonyms: synonyms.map(|other| (other.name.to_string(), text(&other.value), source(other.source))).collect(),
    }
}

fn source(code: i8) -> Source {
    match code {
        1 => Source::Topic,
        2 => Source::DynamicBroker,
        3 => Source::DynamicCluster,
        4 => Source::Static,
        _ => Source::Default,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(resource: &Resource, code: i16) -> DescribeConfigsResult {
        let (kind, name) = address(resource);
        let entry = DescribeConfigsResourceResult::default().with_name("k".into()).with_config_source(kind);
        let result = DescribeConfigsResult::default().with_resource_type(kind).with_resource_name(name);
        result.with_error_code(code).with_configs(vec![entry])
    }

    #[test]
    fn results_follow_the_order_asked() {
        let asked = [Resource::Broker(1), Resource::Topic("gone".into()), Resource::Topic("1".into())];
        let results = [result(&asked[2], 0), result(&asked[1], 3), result(&asked[0], 0)];
        let sources: Vec<_> =
            in_order(&asked, None, &results).unwrap().into_iter().map(|found| Some(found?["k"].source)).collect();
        assert_eq!(sources, [Some(Source::Static), None, Some(Source::DynamicBroker)]);
        assert!(in_order(&asked, None, &results[1..]).unwrap_err().cause.contains("left that out"));
    }

    #[test]
    fn a_denial_names_the_right_and_the_topic() {
        let asked = [Resource::Topic("orders".into())];
        let error = in_order(&asked, None, &[result(&asked[0], 29)]).unwrap_err();
        assert!(error.cause.ends_with("lacks DescribeConfigs on topic orders"), "{error}");
    }
}
