//! Whether an executable can run on this machine, or on YARN's nodes.

use std::env::consts;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::FileHeader;
use object::{Endianness, elf};
use yarnflow_core::Config;
use yarnflow_core::config::{Architecture, GlibcVersion, Value, keys};

use crate::error::{Error, ErrorKind, Explain, Result};

const HOW_TO_BUILD: &str = "`cargo zigbuild --release --target x86_64-unknown-linux-gnu.2.17`, \
     with the nodes' architecture and glibc, builds one that fits";

/// A file, and what its header says.
#[derive(Debug, Clone)]
pub(crate) struct Executable {
    /// Absolute, so that it is never looked up in `PATH`.
    pub(crate) path: PathBuf,
    may_execute: bool,
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Format {
    Elf {
        /// `None` for a processor that Yarnflow does not run on.
        architecture: Option<Architecture>,
        /// The newest glibc that it cannot load without.
        glibc: Option<GlibcVersion>,
    },
    MachO,
    Script,
    Unknown,
}

impl Executable {
    pub(crate) async fn inspect(path: PathBuf) -> Result<Self> {
        let read = tokio::task::spawn_blocking(move || Self::read(&path));
        read.await.context(ErrorKind::Io, "cannot inspect an executable")?
    }

    fn read(path: &Path) -> Result<Self> {
        let unreadable = format!("cannot read the executable `{}`", path.display());
        let metadata = path.metadata().context(ErrorKind::Executable, &unreadable)?;
        if !metadata.is_file() {
            return Err(refusal(path, "is not a file"));
        }
        Ok(Self {
            path: std::path::absolute(path).context(ErrorKind::Executable, &unreadable)?,
            may_execute: metadata.permissions().mode() & 0o111 != 0,
            format: Format::of(path).context(ErrorKind::Executable, &unreadable)?,
        })
    }

    /// Refuses what this machine cannot start.
    pub(crate) fn check_runs_here(&self) -> Result<()> {
        let reason = match self.format {
            Format::Unknown => "is not a program, or is damaged".to_owned(),
            Format::MachO if consts::OS != "macos" => {
                format!("is built for macOS, and this machine runs {}", consts::OS)
            }
            Format::Elf { .. } if consts::OS == "macos" => format!(
                "is built for Linux, and this machine runs macOS; run a build for this machine, \
                 and name the Linux one in `{}` and `{}`",
                keys::ENTRYPOINT_EXECUTABLE.name(),
                keys::TASKEXECUTOR_EXECUTABLE.name()
            ),
            Format::Elf { architecture, .. } if architecture != own_architecture() => {
                format!("is built for {}, and this machine is {}", name(architecture), consts::ARCH)
            }
            _ if !self.may_execute => "is not executable; `chmod +x` makes it so".to_owned(),
            _ => return Ok(()),
        };
        Err(refusal(&self.path, &reason))
    }

    /// Refuses what YARN's nodes are known to be unable to start. YARN does not tell what they
    /// are, so that knowledge comes from `config`.
    pub(crate) fn check_runs_on_nodes(&self, config: &Config) -> Result<()> {
        let assumed = own_architecture().filter(|_| consts::OS == "linux");
        let nodes = config.get(&keys::NODE_ARCHITECTURE).or(assumed);
        let reason = match (self.format, config.get(&keys::NODE_GLIBC)) {
            (Format::Unknown, _) => "is not a program, or is damaged".to_owned(),
            (Format::Script, _) => "is a script; only a Linux executable can be shipped".to_owned(),
            (Format::MachO, _) => format!(
                "is built for macOS, and YARN's nodes run Linux; name a Linux build in `{}` and \
                 `{}`: {HOW_TO_BUILD}",
                keys::ENTRYPOINT_EXECUTABLE.name(),
                keys::TASKEXECUTOR_EXECUTABLE.name()
            ),
            (Format::Elf { architecture, .. }, _) if nodes.is_some() && architecture != nodes => {
                format!(
                    "is built for {}, and YARN's nodes are taken to be {}; if they are not, set `{}`",
                    name(architecture),
                    name(nodes),
                    keys::NODE_ARCHITECTURE.name()
                )
            }
            (Format::Elf { glibc: Some(needed), .. }, Some(present)) if needed > present => {
                format!("needs glibc {needed}, and YARN's nodes have {present}; {HOW_TO_BUILD}")
            }
            _ => return Ok(()),
        };
        Err(refusal(&self.path, &reason))
    }
}

fn refusal(path: &Path, reason: &str) -> Error {
    Error::new(ErrorKind::Executable, format!("`{}` {reason}", path.display()))
}

fn own_architecture() -> Option<Architecture> {
    Architecture::parse(consts::ARCH).ok()
}

fn name(architecture: Option<Architecture>) -> String {
    architecture.map_or("another processor".into(), |known| format!("{known:?}").to_lowercase())
}

impl Format {
    fn of(path: &Path) -> std::io::Result<Self> {
        let file = File::open(path)?;
        let mut start = Vec::new();
        (&file).take(5).read_to_end(&mut start)?;
        Ok(match start[..] {
            [0x7f, b'E', b'L', b'F', 1] => Self::Elf { architecture: None, glibc: None },
            [0x7f, b'E', b'L', b'F', _] => Self::of_elf(file).unwrap_or(Self::Unknown),
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, _] | [0xca, 0xfe, 0xba, 0xbe, _] => Self::MachO,
            [b'#', b'!', ..] => Self::Script,
            _ => Self::Unknown,
        })
    }

    /// Reads only the headers and the table of needed versions.
    fn of_elf(file: File) -> object::Result<Self> {
        let data = &ReadCache::new(file);
        let header = elf::FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        let architecture = match header.e_machine(endian) {
            elf::EM_X86_64 => Some(Architecture::X86_64),
            elf::EM_AARCH64 => Some(Architecture::Aarch64),
            elf::EM_PPC64 => Some(Architecture::Powerpc64),
            elf::EM_RISCV => Some(Architecture::Riscv64),
            elf::EM_S390 => Some(Architecture::S390x),
            _ => None,
        };
        let sections = header.sections(endian, data)?;
        let mut glibc = None;
        if let Some((mut libraries, names)) = sections.gnu_verneed(endian, data)? {
            let names = sections.strings(endian, data, names)?;
            while let Some((_, mut versions)) = libraries.next()? {
                while let Some(version) = versions.next()? {
                    // The loader only warns of a weak version that it lacks.
                    if !version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK) {
                        glibc = glibc.max(glibc_version(version.name(endian, names)?));
                    }
                }
            }
        }
        Ok(Self::Elf { architecture, glibc })
    }
}

fn glibc_version(name: &[u8]) -> Option<GlibcVersion> {
    GlibcVersion::parse(str::from_utf8(name).ok()?.strip_prefix("GLIBC_")?).ok()
}

#[cfg(test)]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod tests {
    use super::*;

    fn with_content(bytes: &[u8]) -> Executable {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Executable::read(file.path()).unwrap()
    }

    /// A bare header, for a processor that this machine does not have, and that processor's name.
    fn foreign_elf() -> (Executable, &'static str) {
        let (machine, name) =
            if consts::ARCH == "aarch64" { (62, "x86_64") } else { (183, "aarch64") };
        let mut header = [0; 64];
        header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
        header[18] = machine;
        (with_content(&header), name)
    }

    fn on_nodes(executable: &Executable, settings: &[(&str, &str)]) -> Result<(), String> {
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, *value).unwrap());
        executable.check_runs_on_nodes(&config).map_err(|error| error.to_string())
    }

    #[test]
    fn glibc_is_checked_once_the_nodes_version_is_known() {
        let own = Executable::read(&std::env::current_exe().unwrap()).unwrap();
        own.check_runs_here().unwrap();
        assert_eq!(on_nodes(&own, &[]), Ok(()));
        assert_eq!(on_nodes(&own, &[("yarnflow.nodes.glibc", "2.100")]), Ok(()));
        let refusal = on_nodes(&own, &[("yarnflow.nodes.glibc", "2.9")]).unwrap_err();
        assert!(refusal.contains("needs glibc 2.") && refusal.contains("have 2.9"), "{refusal}");
    }

    #[test]
    fn another_architecture_is_refused_unless_the_nodes_have_it() {
        let (foreign, name) = foreign_elf();
        let built_for = format!("is built for {name}");
        assert!(foreign.check_runs_here().unwrap_err().to_string().contains(&built_for));
        assert!(on_nodes(&foreign, &[]).unwrap_err().contains(&built_for));
        assert_eq!(on_nodes(&foreign, &[("yarnflow.nodes.architecture", name)]), Ok(()));
    }

    #[test]
    fn only_linux_executables_are_shipped() {
        for (bytes, reason) in [
            (&b"\xcf\xfa\xed\xfe\x0c\0\0\x01"[..], "is built for macOS"),
            (b"#!/bin/sh\n", "is a script"),
            (b"\x7fELF\x02\x01", "is damaged"),
            (b"", "is not a program"),
        ] {
            let refusal = on_nodes(&with_content(bytes), &[]).unwrap_err();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }

    #[test]
    fn a_file_without_the_execute_bit_is_refused_with_the_remedy() {
        let error = with_content(b"#!/bin/sh\n").check_runs_here().unwrap_err();
        assert!(error.to_string().contains("chmod +x"), "{error}");
    }
}
