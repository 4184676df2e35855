//! Opens the project and the warehouse for a command.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use chrono::{DateTime, Utc};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::Output;
use crate::check::{self, Plan};
use crate::model::{Error, Place, Result, stop, text};
use crate::project::{Paths, Problem, Problems, Project};
use crate::release;
use crate::sandbox::Sandbox;
use crate::warehouse::Warehouse;

pub struct Workspace<'a> {
    pub root: PathBuf,
    pub warehouse: PathBuf,
    pub output: &'a Output,
    /// The command's name, for other writers to see.
    pub command: String,
    /// Whether it waits for another writer.
    pub waits: bool,
}

impl<'a> Workspace<'a> {
    pub fn new(root: PathBuf, warehouse: Option<PathBuf>, output: &'a Output) -> Result<Self> {
        let root = root
            .canonicalize()
            .map_err(|cause| Error::invalid(format!("cannot open the project {}: {cause}", root.display())))?;
        output.quote_from(&root);
        Ok(Self {
            warehouse: warehouse.unwrap_or_else(|| root.join("warehouse")),
            root,
            output,
            command: String::new(),
            waits: true,
        })
    }

    pub fn require_project(&self) -> Result<()> {
        release::reading(&self.root).and_then(|_| Project::require(&self.root))
    }

    /// The project as it is written, for commands that need none of its loads.
    pub fn project(&self) -> Result<Project> {
        let problems = Problems::default();
        let _reading = release::reading(&self.root)?;
        let project = Project::read(&self.root, Paths::Confined, &problems)?;
        self.require_sound(&problems.into_sorted()).map(|()| project)
    }

    /// The plan with all its problems. `threads` routines can then run at once.
    pub fn checked(&self, paths: Paths, threads: usize, problems: &Problems) -> Result<Plan> {
        let _reading = release::reading(&self.root)?;
        let project = Project::read(&self.root, paths, problems)?;
        let plan = check::check(&project, &Sandbox::new(&self.root, &project.settings, threads), problems);
        let (release, changed) = release::running(&project)?.unzip();
        for file in changed.unwrap_or_default() {
            let error = Error::invalid(
                "this is not as it was deployed, so requests are recorded with `+changed` after their release",
            );
            problems.warning(error.help("deploy a release again"), &Place::file(file));
        }
        Ok(Plan { release, ..plan })
    }

    /// A plan that can run, and the warnings about it.
    pub fn plan(&self, threads: usize) -> Result<(Plan, Vec<Problem>)> {
        let problems = Problems::default();
        let plan = self.checked(Paths::FromEnvironment, threads, &problems)?;
        let problems = problems.into_sorted();
        self.require_sound(&problems).map(|()| (plan, problems))
    }

    /// Shows the errors among the problems, and fails if there are any.
    pub fn require_sound(&self, problems: &[Problem]) -> Result<()> {
        let errors: Vec<&Problem> = problems.iter().filter(|problem| problem.is_error()).collect();
        errors.iter().for_each(|problem| self.output.problem(problem));
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid(format!("the project has {}", text::counted(errors.len() as u64, "error"))))
        }
    }

    /// A file that the user has named, as the project would name it.
    pub fn name_of(&self, file: &Path) -> Result<String> {
        let path = if file.exists() { file.into() } else { self.root.join(file) };
        let (folder, name) =
            (path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")), path.file_name());
        let path =
            folder.canonicalize().ok().zip(name).map(|(folder, name)| folder.join(name)).filter(|path| path.is_file());
        let path = path.ok_or_else(|| Error::invalid(format!("there is no file {}", file.display())))?;
        Ok(path.strip_prefix(&self.root).unwrap_or(&path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
    }

    /// For commands whose success would be misleading if there is none.
    pub fn require_warehouse(&self) -> Result<()> {
        Warehouse::require(&self.warehouse)
            .map_err(|error| error.help("the first `afterimage run` makes one; `--warehouse` names another folder"))
    }

    pub fn read(&self) -> Result<Warehouse> {
        Warehouse::read(&self.warehouse)
    }

    pub fn write(&self) -> Result<Warehouse> {
        let since = text::moment(Utc::now());
        let holder = format!("`afterimage {}` (process {}, started {since})", self.command, std::process::id());
        let warehouse = Warehouse::write(&self.warehouse, &holder, |other| match self.waits {
            true => {
                self.output.say(&format!("waiting for {other}, which is writing to the warehouse"));
                Ok(())
            }
            false => Err(Error::failed(format!("{other} is writing to the warehouse"))
                .help("without `--no-wait`, this waits for it")),
        })?;
        self.stop_cleanly();
        Ok(warehouse)
    }

    /// From now on, Ctrl-C asks the work to stop. A second one ends the process, which loses nothing either.
    pub fn stop_cleanly(&self) {
        static HANDLED: Once = Once::new();
        HANDLED.call_once(|| {
            for signal in [SIGINT, SIGTERM] {
                // Without a handler, the first signal does what the second would.
                flag::register_conditional_default(signal, Arc::clone(&stop::ASKED)).ok();
                flag::register(signal, Arc::clone(&stop::ASKED)).ok();
            }
        });
    }
}

/// The time that `AFTERIMAGE_NOW` sets in place of the clock's.
pub fn fixed_time() -> Result<Option<DateTime<Utc>>> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            Error::invalid(format!("AFTERIMAGE_NOW is {}", text::quoted(&text)))
                .help("write it as 2027-01-31T22:00:00Z")
        })
    };
    std::env::var("AFTERIMAGE_NOW").ok().filter(|text| !text.is_empty()).map(parse).transpose()
}
