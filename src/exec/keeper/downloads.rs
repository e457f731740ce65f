//! Puts the proxy between the run's commands and the network.

use std::fs;

use anyhow::Result;

use crate::ecosystem;
use crate::exec::container_downloads::ContainerDownloads;
use crate::exec::job::Job;
use crate::exec::platform::OsSandbox;
use crate::exec::protocol::KeeperSetup;
use crate::proxy::{Proxy, ProxySetup};

/// The proxy's port in a network of the run's own. It lies below the ports that the kernel hands out.
const PROXY_PORT: u16 = 31_128;

pub struct Downloads {
    pub proxy: Proxy,
    /// What a command needs to use the proxy, and the user's registry settings without passwords.
    variables: Vec<(String, String)>,
    /// See [`ecosystem::OVERRIDING_CA_VARIABLES`].
    overriding_variables: Vec<(String, String)>,
}

/// The ports to listen on inside the sandbox: the proxy's own, and those of the registries and
/// listed hosts on the machine's loopback, for which programs use no proxy.
fn ports(setup: &KeeperSetup, proxy: &ProxySetup) -> Vec<u16> {
    let mut ports = vec![PROXY_PORT];
    let registries = proxy.as_user(ecosystem::loopback_registry_ports);
    for port in registries.iter().chain(&setup.listed_ports) {
        if !ports.contains(port) && !setup.sandbox.ports.contains(port) {
            ports.push(*port);
        }
    }
    ports
}

impl Downloads {
    /// `None` for a sandbox that leaves the network open.
    pub fn for_sandbox(
        setup: &KeeperSetup,
        proxy: ProxySetup,
        sandbox: &OsSandbox,
    ) -> Result<Option<Self>> {
        let listeners = sandbox.listen(&ports(setup, &proxy))?;
        let Some(first) = listeners.first() else {
            return Ok(None);
        };
        let downloads = Self::start(setup, proxy, first.local_addr()?.port())?;
        for listener in listeners {
            downloads.proxy.serve(listener);
        }
        Ok(Some(downloads))
    }

    /// Also returns what each container needs to get its listeners.
    pub fn for_containers(
        setup: &KeeperSetup,
        proxy: ProxySetup,
    ) -> Result<(Self, ContainerDownloads)> {
        let ports = ports(setup, &proxy);
        let downloads = Self::start(setup, proxy, PROXY_PORT)?;
        let proxy = downloads.proxy.clone();
        let serve = Box::new(move |listener| proxy.serve(listener));
        Ok((downloads, ContainerDownloads { ports, serve }))
    }

    /// `port` is where commands find the proxy.
    fn start(setup: &KeeperSetup, proxy: ProxySetup, port: u16) -> Result<Self> {
        let authority = setup.authority_file();
        let mut variables = proxy.as_user(ecosystem::harmless_variables);
        variables.extend(ecosystem::proxy_variables(port, &authority));
        let mut overriding_variables = Vec::new();
        for name in ecosystem::OVERRIDING_CA_VARIABLES {
            let variable = (name.to_string(), authority.display().to_string());
            if proxy.variables.iter().any(|(set, _)| set == name) {
                variables.push(variable);
            } else {
                overriding_variables.push(variable);
            }
        }
        fs::create_dir_all(&proxy.folder)?;
        let proxy = Proxy::start(proxy)?;
        fs::write(authority, proxy.authority_pem())?;
        Ok(Self {
            proxy,
            variables,
            overriding_variables,
        })
    }

    /// Points a job at the proxy, unless it has no fence or may use the whole network.
    pub fn admit(&self, job: &mut Job) {
        if job.fence.as_ref().is_none_or(|fence| fence.network) {
            return;
        }
        self.proxy.allow(&job.hosts);
        let mut variables = self.variables.clone();
        let names_hosts = !job.hosts.allow.is_empty() || !job.hosts.approved.is_empty();
        if job.installs || names_hosts {
            variables.extend_from_slice(&self.overriding_variables);
        }
        // The job's own variables come last, and so win.
        job.env.splice(..0, variables);
    }
}
