//! A project's objects, each in its layer.

use std::collections::HashMap;

use crate::check::{LoadPlan, Plan};
use crate::model::Place;
use crate::project::{Declared, Phase, Project, StepRow, Transformation};

pub struct Model<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan,
    pub subjects: Vec<Subject<'a>>,
    positions: HashMap<(&'a str, &'a str), usize>,
    rows: HashMap<&'a Place, &'a StepRow>,
}

/// An object. A transformation or load is in the layer of its target.
pub struct Subject<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub place: &'a Place,
    pub layer: Option<&'a str>,
    pub declared: &'a Declared,
    /// That it is, or that it runs.
    pub transformation: Option<&'a Transformation>,
    /// Those of a transformation, or the load itself.
    pub loads: Vec<&'a LoadPlan>,
}

/// What breaks a rule, as `KIND.NAME`, with its layer and the place to show.
pub type Culprit<'a> = (String, Option<&'a str>, &'a Place);

impl<'a> Subject<'a> {
    pub fn at(&self, place: &'a Place) -> Culprit<'a> {
        (self.id(), self.layer, place)
    }

    /// As findings and exemptions name it.
    pub fn id(&self) -> String {
        format!("{}.{}", self.kind, self.name)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, "journal" | "store" | "cube")
    }
}

impl<'a> Model<'a> {
    pub fn of(project: &'a Project, plan: &'a Plan) -> Self {
        let subject = |declared: &'a Declared| Subject {
            kind: declared.kind,
            name: &declared.name,
            place: &declared.place,
            layer: declared.text("layer"),
            declared,
            transformation: None,
            loads: Vec::new(),
        };
        let subjects: Vec<Subject<'a>> = project.declared.iter().map(subject).collect();
        let positions = subjects.iter().enumerate().map(|(at, subject)| ((subject.kind, subject.name), at)).collect();
        let mut model = Self {
            project,
            plan,
            subjects,
            positions,
            rows: project.steps.iter().map(|row| (&row.place, row)).collect(),
        };

        let transformations: HashMap<&str, &Transformation> =
            project.transformations.iter().map(|known| (known.name.as_str(), known)).collect();
        let own = project.transformations.iter().map(|known| ("transformation", &known.name, &known.name));
        for (kind, name, runs) in
            own.chain(project.loads.iter().map(|load| ("load", &load.name, &load.transformation.value)))
        {
            let Some((&at, &transformation)) =
                model.positions.get(&(kind, name)).zip(transformations.get(runs.as_str()))
            else {
                continue;
            };
            let layer = model.data(&transformation.to).and_then(|target| target.layer);
            (model.subjects[at].layer, model.subjects[at].transformation) = (layer, Some(transformation));
        }
        for load in &plan.loads {
            for id in [("transformation", load.transformation.as_str()), ("load", &load.name)] {
                model.positions.get(&id).into_iter().for_each(|&at| model.subjects[at].loads.push(load));
            }
        }
        model
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Subject<'a>> {
        let positions: &HashMap<(&str, &str), usize> = &self.positions;
        positions.get(&(kind, name)).map(|&at| &self.subjects[at])
    }

    /// A source or table.
    pub fn data(&self, name: &str) -> Option<&Subject<'a>> {
        ["source", "journal", "store", "cube"].into_iter().find_map(|kind| self.find(kind, name))
    }

    /// The rows of customizing that give a load a step, each with the fields that this step reads or writes.
    pub fn rows_of(&self, load: &'a LoadPlan) -> impl Iterator<Item = (&'a StepRow, Vec<&'a str>)> {
        let (pipeline, name) = (&load.pipeline, |slot: usize| load.pipeline.slots[slot].field.name.as_str());
        let steps = pipeline.steps.iter().map(move |step| {
            (&step.place, step.reads.iter().copied().chain(step.writes.iter().map(|write| write.0)).map(name).collect())
        });
        let functions = pipeline.functions.iter().map(|bound| (&bound.place, Vec::new()));
        functions.chain(steps).filter_map(|(place, fields)| Some((*self.rows.get(place)?, fields)))
    }

    /// Each row of customizing that runs, with each transformation or chain that it runs in.
    pub fn running_rows(&self) -> impl Iterator<Item = (&'a StepRow, &Subject<'a>)> {
        let programs = self.project.steps.iter().filter(|row| row.phase == Phase::Program && row.is_active);
        self.subjects.iter().flat_map(move |subject| {
            let mut rows: Vec<&StepRow> = match subject.kind {
                "transformation" => {
                    subject.loads.iter().flat_map(|load| self.rows_of(load)).map(|(row, _)| row).collect()
                }
                "chain" => programs.clone().filter(|row| row.concerns(subject.name)).collect(),
                _ => Vec::new(),
            };
            rows.sort_by_key(|row| &row.place);
            rows.dedup_by_key(|row| &row.place);
            rows.into_iter().map(move |row| (row, subject))
        })
    }
}
