//! Hosts and their cluster: reading them in batches, the staged view over what was read, and writing to them.

mod capacity;
mod cluster;
mod cluster_state;
mod commit;
mod entry;
mod facts;
mod files;
mod fleet;
mod journal;
mod journal_format;
mod journal_writer;
mod jvm_flags;
mod kernel;
mod launch;
mod ledger;
mod limits;
mod listeners;
mod managers;
mod next_start;
mod node;
mod observed;
mod process;
mod record;
mod remote;
mod restart_job;
mod staged;
mod survey;
mod tuned;
mod unit;
mod view;

pub use capacity::Capacity;
pub use cluster::{Cluster, Member};
pub use cluster_state::{
    ClusterState, ClusterStates, Configs, Ensemble, MIN_ISR, MinIsr, Snapshot, is_dynamic, partition_name, same_value,
    value_from,
};
pub use commit::Commit;
pub use entry::{Attributes, Entry, Kind, Principal, file_name, is_within, join, parent};
pub use facts::{CUSTOM_FACTS, Facts, facts_script, parse_facts};
pub use files::{NamedFile, borrowed};
pub use fleet::{Fleet, HostSetup};
pub use journal::{Journal, JournalEntry, PastChange, PastRun, SavedEdit};
pub use journal_format::{Edited, PastEdit, PastEntry, PastState, Record, RunStamp};
pub use jvm_flags::{Carrier, HEAP_VARIABLE, JAVA_COMMAND, PERFORMANCE_VARIABLE, Place, is_heap_flag};
pub use kernel::SYSCTL_FOLDER;
pub use launch::Launch;
pub use ledger::{Hold, Job, Ledger, Mark, Phase};
pub use limits::LIMITS_FOLDER;
pub use listeners::listeners;
pub use managers::{overwriting_manager, regenerating_manager};
pub use next_start::{NextStart, OPEN_FILES, PropertyChange, without_effect};
pub use node::{Hints, Node, Properties, list};
pub use observed::{LARGEST_FILE, Observed, Read};
pub use process::{Process, ProcessId, version_of_jar, words};
pub use remote::{Identity, PATIENCE, Remote};
pub use restart_job::{Maintenance, RestartJob};
pub use staged::{DynamicKey, Edit, Memo, Staged, State, Target, digest};
pub use unit::{UNIT_FOLDERS, UnitFiles, Variable, drop_in_folder, full_unit_name};
pub use view::{Effects, Halt, View, Viewed, Want, all, attempt};
