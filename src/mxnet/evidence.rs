//! What a graph shows about the photos that it takes and the meaning of its outputs.
//!
//! Each answer is given only where the graph leaves no doubt. The JVM asks the user for the rest.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Entry, Node, Symbol};
use crate::Result;
use crate::graph::evidence::{FirstStep, Scores};
use crate::ops::tensor::Arithmetic;
use crate::tensor::{Array, PartialShape, Shape, ShapeMode};

/// The largest photo size that is tried against the weights.
const LARGEST_SIDE: usize = 1024;
/// The most that the strides of a network multiply to.
const LARGEST_STRIDE: usize = 64;
/// Trying every size on a graph of more nodes would take many seconds.
const MOST_NODES_TO_SEARCH: usize = 5000;
/// The annotation by which a graph's first output names its form.
const FORM_ANNOTATION: &str = "detector_form";

/// What is remembered of a weight once it is packed.
pub struct Stored {
    shape: Shape,
    /// Only of a tensor small enough to hold one number for each colour.
    values: Vec<f64>,
}

impl Stored {
    pub fn of(array: &Array) -> Result<Self> {
        let values = match array.spec().count() {
            1..=3 => array.to_dense()?.read(|view| view.to::<f64>().map(|values| values.to_vec()))?,
            _ => Vec::new(),
        };
        Ok(Self { shape: array.spec().shape().into(), values })
    }
}

pub struct Graph<'a> {
    pub symbol: &'a Symbol,
    /// The first one takes the photo.
    pub inputs: Vec<&'a str>,
    pub weights: &'a HashMap<String, Stored>,
    pub mode: ShapeMode,
}

type Answers = Vec<(&'static str, String)>;

impl Graph<'_> {
    /// `input` gives `shape` and `rescales`; `squares` gives `sides`; `outputs`, the only question that needs
    /// `input_shapes`, gives `form`, `classes` and `scores`. Lists are separated by commas.
    pub fn answer(&self, question: &str, input_shapes: &[Shape]) -> Result<Answers> {
        let list = |numbers: Vec<usize>| Vec::from_iter(numbers.iter().map(usize::to_string)).join(",");
        let answers = match question {
            "input" => vec![
                ("shape", self.input_shape().map(list)),
                ("rescales", Some(self.rescales_input().to_string())),
            ],
            "squares" => vec![("sides", self.fitting_sides().map(|sides| list(sides.into())))],
            "outputs" => {
                let shape_of = |entry: &Entry| self.shape_of(entry, input_shapes);
                let outputs = self.symbol.outputs();
                let classes = outputs.first().and_then(|ids| count_classes(ids, &shape_of));
                vec![
                    ("form", detector_form(outputs, &shape_of).map(String::from)),
                    ("classes", classes.map(|count| count.to_string())),
                    ("scores", Some(kinds_of_scores(self.symbol).join(","))),
                ]
            }
            _ => bail!("a graph cannot be asked for its {question}"),
        };
        Ok(answers.into_iter().filter_map(|(key, answer)| Some((key, answer?))).collect())
    }

    fn is_photo(&self, node: &Node) -> bool {
        node.operation().is_none() && self.inputs.first() == Some(&&**node.name())
    }

    fn known_shape(&self, variable: &Node, input_shapes: &[Shape]) -> PartialShape {
        let shape = match self.inputs.iter().position(|name| **name == **variable.name()) {
            Some(position) => input_shapes.get(position),
            None => self.weights.get(&**variable.name()).map(|stored| &stored.shape),
        };
        shape.map_or_else(PartialShape::default, |shape| PartialShape::known(shape))
    }

    fn shape_of(&self, entry: &Entry, input_shapes: &[Shape]) -> Option<Shape> {
        let known = |variable: &Node| self.known_shape(variable, input_shapes);
        Symbol::from_iter([entry.clone()]).infer_shapes(known, self.mode).ok()?.outputs.first()?.complete()
    }

    /// What the input declares, or else what follows backwards from the weights. An unknown extent is 0.
    fn input_shape(&self) -> Option<Vec<usize>> {
        let (arguments, _) = self.symbol.variables();
        let position = arguments.iter().position(|variable| self.is_photo(variable))?;
        if let Some(declared) = arguments[position].attribute("__shape__").map(numbers_in)
            && !declared.is_empty()
        {
            return Some(declared.into_iter().map(|extent| extent as usize).collect());
        }
        let inferred =
            self.symbol.infer_shapes(|variable| self.known_shape(variable, &[]), self.mode).ok()?;
        Some(inferred.arguments[position].extents()?.iter().map(|extent| extent.unwrap_or(0)).collect())
    }

    /// The least and greatest side of a square photo that the weights fit, as those of a dense layer over
    /// all pixels fit only a few. `None` if they fit none, or sizes that have nothing to do with each other.
    fn fitting_sides(&self) -> Option<[usize; 2]> {
        let output = self.symbol.outputs().first()?;
        if self.symbol.nodes().len() > MOST_NODES_TO_SEARCH {
            return None;
        }
        for channels in [3, 1] {
            // Both layouts at once, since a graph for one also fits the other where a side equals the channels.
            let fits = |&side: &usize| {
                [[1, channels, side, side], [1, side, side, channels]].iter().any(|photo| {
                    self.shape_of(output, &[photo[..].into()]).is_some_and(|shape| shape.first() == Some(&1))
                })
            };
            // A side of 1 broadcasts against anything.
            let Some(least) = (2..=LARGEST_SIDE).find(fits) else { continue };
            let beyond = least + LARGEST_STRIDE;
            let greatest = (least + 1..=beyond).take_while(fits).last().unwrap_or(least);
            // Only a single side is acted on, so only that is worth the whole search.
            let last = if greatest == least { LARGEST_SIDE } else { beyond };
            let fits_others = greatest == beyond || (greatest + 2..=last).any(|side| fits(&side));
            return (!fits_others).then_some([least, greatest]);
        }
        None
    }

    /// Whether the pixels are rescaled before anything else is computed from them.
    fn rescales_input(&self) -> bool {
        #[derive(Clone, Copy, PartialEq)]
        enum Holds {
            Constant,
            Pixels,
            Features,
        }
        let mut holds = HashMap::new();
        let mut rescales = false;
        for node in self.symbol.nodes() {
            let inputs = Vec::from_iter(valued_inputs(node).iter().map(|input| holds[&key(&input.node)]));
            let content = if self.is_photo(node) {
                Holds::Pixels
            } else if inputs.iter().all(|&input| input == Holds::Constant) {
                Holds::Constant
            } else if !inputs.contains(&Holds::Pixels) {
                Holds::Features
            } else if inputs.contains(&Holds::Features) {
                return false;
            } else {
                let constant = inputs.iter().position(|&input| input == Holds::Constant);
                match self.first_step(node, constant) {
                    FirstStep::Moves => Holds::Pixels,
                    FirstStep::Rescales => {
                        rescales = true;
                        Holds::Features
                    }
                    FirstStep::Computes => return false,
                }
            };
            holds.insert(key(node), content);
        }
        rescales
    }

    /// `constant` is the position of the first input that does not depend on the photo.
    fn first_step(&self, node: &Node, constant: Option<usize>) -> FirstStep {
        match operator(node) {
            name if moves_values(name) || joins_values(name) => return FirstStep::Moves,
            "_contrib_BilinearResize2D" | "_image_resize" | "_image_crop" | "Pad" => return FirstStep::Moves,
            "BatchNorm"
            | "BatchNorm_v1"
            | "_contrib_SyncBatchNorm"
            | "_contrib_BatchNormWithReLU"
            | "InstanceNorm"
            | "_image_to_tensor" => return FirstStep::Rescales,
            "_image_normalize" => {
                let setting = |name, default| numbers_in(node.attribute(name).unwrap_or(default));
                return match FirstStep::of(Arithmetic::Subtract, &setting("mean", "0")) {
                    FirstStep::Moves => FirstStep::of(Arithmetic::Divide, &setting("std", "1")),
                    step => step,
                };
            }
            _ => {}
        }
        let (kind, operands) = match (arithmetic(node), constant) {
            (Some((kind, Some(scalar))), _) => (kind, vec![scalar]),
            (Some((Arithmetic::Subtract | Arithmetic::Divide, None)), Some(0)) => return FirstStep::Computes,
            (Some((kind, None)), Some(position)) => (kind, self.small_constant(&node.inputs()[position])),
            _ => return FirstStep::Computes,
        };
        FirstStep::of(kind, &operands)
    }

    /// Empty if the constant is large or computed.
    fn small_constant(&self, entry: &Entry) -> Vec<f64> {
        let node = &behind(entry, |node| moves_values(operator(node))).node;
        let stored = self.weights.get(&**node.name()).filter(|_| node.operation().is_none());
        stored.map_or_else(Vec::new, |stored| stored.values.clone())
    }
}

/// For each output, what [`Scores::kind`] calls it.
fn kinds_of_scores(symbol: &Symbol) -> Vec<&'static str> {
    let mut known: HashMap<*const Node, Scores> = HashMap::new();
    for node in symbol.nodes() {
        let inputs = Vec::from_iter(node.inputs().iter().map(|input| known.get(&key(&input.node)).copied()));
        known.extend(scores_of(node, &inputs).map(|scores| (key(node), scores)));
    }
    symbol.outputs().iter().map(|output| Scores::kind(known.get(&key(&output.node)).copied())).collect()
}

fn scores_of(node: &Node, inputs: &[Option<Scores>]) -> Option<Scores> {
    let bound = |position: usize| match *inputs.get(position)? {
        Some(Scores::UpTo(most)) => Some(most),
        _ => None,
    };
    let bounds = || (0..inputs.len()).map(bound);
    let most = match operator(node) {
        "softmax" | "softmin" | "SoftmaxOutput" | "SoftmaxActivation" => 1.0,
        "sigmoid" | "_npx_sigmoid" | "hard_sigmoid" | "LogisticRegressionOutput" => 1.0,
        "Activation" if node.attribute("act_type") == Some("sigmoid") => 1.0,
        "exp" | "_npi_exp" if operator(&node.inputs().first()?.node) == "log_softmax" => 1.0,
        "L2Normalization"
        | "LinearRegressionOutput"
        | "MAERegressionOutput"
        | "argmax"
        | "argmax_channel"
        | "argsort"
        | "topk"
        | "_npi_argmax" => return Some(Scores::NotOfClasses),
        "Pooling" if matches!(node.attribute("pool_type"), Some("sum" | "lp")) => {
            bound(0).map(|_| f64::MAX)?
        }
        "sum" | "_np_sum" => bound(0).map(|_| f64::MAX)?,
        "Pooling"
        | "_contrib_AdaptiveAvgPooling2D"
        | "mean"
        | "max"
        | "min"
        | "clip"
        | "_npi_mean"
        | "_np_max" => return *inputs.first()?,
        name if moves_values(name) => return *inputs.first()?,
        name if joins_values(name) && bounds().any(|most| most.is_some()) => {
            bounds().map(|most| most.unwrap_or(f64::MAX)).fold(0.0, f64::max)
        }
        "add_n" => bounds().sum::<Option<f64>>()?,
        "_rminus_scalar" | "_npi_rsubtract_scalar" if node.attribute("scalar")?.parse() == Ok(1.0) => {
            bound(0)?
        }
        _ => match arithmetic(node)? {
            (Arithmetic::Add, None) => bound(0)? + bound(1)?,
            (Arithmetic::Add, Some(shift)) if shift >= 0.0 => bound(0)? + shift,
            (Arithmetic::Multiply, None) => bound(0)? * bound(1)?,
            (Arithmetic::Multiply, Some(factor)) if factor > 0.0 => bound(0)? * factor,
            (Arithmetic::Divide, Some(divisor)) if divisor > 0.0 => bound(0)? / divisor,
            (Arithmetic::Divide, None) if divides_by_own_sum(node) => 1.0,
            _ => return None,
        },
    };
    Some(Scores::UpTo(most))
}

/// The last step of a softmax that is spelled out.
fn divides_by_own_sum(division: &Node) -> bool {
    let [parts, total] = division.inputs() else { return false };
    let total = &behind(total, |node| moves_values(operator(node))).node;
    matches!(operator(total), "sum" | "_np_sum")
        && total.inputs().first().is_some_and(|summed| Arc::ptr_eq(&summed.node, &parts.node))
}

type ShapeOf<'a> = &'a dyn Fn(&Entry) -> Option<Shape>;

/// `rows`, `gluon`, or `rows-of-any-unit` where the columns are known but the corners might be pixels.
fn detector_form<'a>(outputs: &'a [Entry], shape_of: ShapeOf<'_>) -> Option<&'a str> {
    let first = outputs.first()?;
    if let Some(stated) = first.node.attribute(FORM_ANNOTATION) {
        return Some(stated);
    }
    if let [ids, scores, boxes, ..] = outputs {
        let cut = [ids, scores, boxes].map(|output| columns_of(output, shape_of));
        if let [Some((table, 0)), Some((second, 1)), Some((third, 2))] = cut
            && [second, third].iter().all(|other| Arc::ptr_eq(&other.node, &table.node))
        {
            return (table_maker(table, shape_of)? == TableMaker::Suppression).then_some("gluon");
        }
        // CenterNet takes its classes and its scores from the same peaks of a heat map.
        let ids = &behind(ids, |node| operator(node) == "Cast").node;
        if let Some(peaks) = peaks_behind(ids) {
            return (Arc::ptr_eq(&peaks.node, &scores.node) && scores.index == 0).then_some("gluon");
        }
    }
    match table_maker(first, shape_of)? {
        TableMaker::MultiBox => Some("rows"),
        TableMaker::Suppression => Some("rows-of-any-unit"),
    }
}

/// The table that `entry` is some columns of, and the first of them.
fn columns_of<'a>(entry: &'a Entry, shape_of: ShapeOf<'_>) -> Option<(&'a Entry, usize)> {
    let slice = behind(entry, |node| copies_values(operator(node)));
    let cuts_columns = operator(&slice.node) == "slice_axis" && works_on_last_axis(slice, "axis", shape_of)?;
    let table = slice.node.inputs().first().filter(|_| cuts_columns)?;
    Some((table, slice.node.attribute("begin")?.parse().ok()?))
}

fn works_on_last_axis(entry: &Entry, setting: &str, shape_of: ShapeOf<'_>) -> Option<bool> {
    let axis: i64 = entry.node.attribute(setting)?.parse().ok()?;
    Some(axis == -1 || axis + 1 == shape_of(entry)?.len() as i64)
}

#[derive(PartialEq)]
enum TableMaker {
    /// Its corners are fractions.
    MultiBox,
    /// It names its columns, but not their unit.
    Suppression,
}

/// The operator that shows the columns of `table` to be class, score and corners.
fn table_maker(table: &Entry, shape_of: ShapeOf<'_>) -> Option<TableMaker> {
    // Each step costs an inference, and published detectors take five.
    const MOST_STEPS: usize = 16;
    let columns = |entry: &Entry| shape_of(entry)?.last().copied();
    let (width, mut entry, mut maker) = (columns(table)?, table, None);
    for _ in 0..MOST_STEPS {
        let node = &entry.node;
        let is = |setting, default, wanted| node.attribute(setting).unwrap_or(default) == wanted;
        match operator(node) {
            "_contrib_MultiBoxDetection" => return Some(TableMaker::MultiBox),
            "_contrib_box_nms" => {
                let has_order =
                    is("id_index", "-1", "0") && is("score_index", "1", "1") && is("coord_start", "2", "2");
                if !is("out_format", "corner", "corner") {
                    return None;
                }
                maker = maker.or(has_order.then_some(TableMaker::Suppression));
            }
            // These leave the columns alone if they leave their number alone.
            "slice_axis" | "Reshape" | "Concat" | "stack" | "expand_dims" | "squeeze" => {}
            name if copies_values(name) => {}
            _ => break,
        }
        entry = node.inputs().first()?;
        if columns(entry) != Some(width) {
            break;
        }
    }
    maker
}

/// Follows the class column of a detector's first output back to where it is made. Gives `None` unless
/// every step is one that published detectors take, since a wrong count would refuse a sound model.
fn count_classes(ids: &Entry, shape_of: ShapeOf<'_>) -> Option<usize> {
    let mut entry = ids;
    loop {
        let node = &entry.node;
        let is = |setting, wanted: f64| node.attribute(setting).is_none_or(|text| text.parse() == Ok(wanted));
        let source = match operator(node) {
            // Its scores are (batch, classes and the background, anchors).
            "_contrib_MultiBoxDetection" => return shape_of(node.inputs().first()?)?.get(1)?.checked_sub(1),
            // GluonCV's SSD, YOLO and Faster R-CNN add the class numbers to zeros.
            "_arange" => {
                // Without a stop, the start is the stop.
                let starts_at_0 =
                    is("start", 0.0) || node.attribute("stop").is_none_or(|stop| stop == "None");
                let counts = starts_at_0 && is("step", 1.0) && is("repeat", 1.0);
                return shape_of(entry).filter(|_| counts)?.first().copied();
            }
            "broadcast_add" | "where" => 1,
            "broadcast_div" => {
                let flattened = &peaks_behind(node)?.node.inputs().first()?.node;
                let heat_map = flattened.inputs().first().filter(|_| operator(flattened) == "Reshape")?;
                return shape_of(heat_map)?.get(1).copied();
            }
            "slice_axis" if is("begin", 0.0) => 0,
            "SliceChannel" if entry.index == 0 => 0,
            "_contrib_box_nms" | "Concat" | "Reshape" | "stack" | "transpose" => 0,
            name if copies_values(name) => 0,
            _ => return None,
        };
        entry = node.inputs().get(source)?;
    }
}

/// CenterNet's class is a peak's place in the flattened (batch, classes, height, width), divided by the area.
fn peaks_behind(division: &Node) -> Option<&Entry> {
    let places = division.inputs().first().filter(|_| operator(division) == "broadcast_div")?;
    Some(behind(places, |node| operator(node) == "Cast")).filter(|peaks| operator(&peaks.node) == "topk")
}

/// With the right operand, if that is a scalar.
fn arithmetic(node: &Node) -> Option<(Arithmetic, Option<f64>)> {
    let name = operator(node);
    let prefixes = ["elemwise_", "broadcast_", "_npi_", "_"];
    let verb = prefixes.into_iter().find_map(|prefix| name.strip_prefix(prefix))?;
    let (verb, scalar) = match verb.strip_suffix("_scalar") {
        Some(verb) => (verb, Some(node.attribute("scalar")?.parse().ok()?)),
        None => (verb, None),
    };
    let kind = match verb {
        "add" | "plus" => Arithmetic::Add,
        "sub" | "minus" | "subtract" => Arithmetic::Subtract,
        "mul" | "multiply" => Arithmetic::Multiply,
        "div" | "true_divide" => Arithmetic::Divide,
        _ => return None,
    };
    Some((kind, scalar))
}

fn copies_values(operator: &str) -> bool {
    matches!(operator, "_copy" | "BlockGrad" | "Cast" | "amp_cast" | "Dropout" | "MakeLoss" | "_np_copy")
}

/// Whether each value of the result is a value of the first input.
fn moves_values(operator: &str) -> bool {
    const MOVEMENTS: &str = "Reshape reshape_like Flatten transpose SwapAxis expand_dims squeeze slice slice_axis \
        slice_like SliceChannel take reverse tile repeat broadcast_to broadcast_axis broadcast_like \
        space_to_depth _image_flip_left_right _np_reshape _npx_reshape _np_transpose _np_squeeze _npi_flip";
    copies_values(operator) || MOVEMENTS.split_whitespace().any(|movement| movement == operator)
}

fn joins_values(operator: &str) -> bool {
    matches!(operator, "Concat" | "stack" | "_npi_concatenate" | "_npi_stack")
}

/// The inputs whose values count, and not only their shapes.
fn valued_inputs(node: &Node) -> &[Entry] {
    match operator(node) {
        "zeros_like" | "ones_like" | "shape_array" | "size_array" => &[],
        "_contrib_arange_like" | "_contrib_MultiBoxPrior" => &[],
        "reshape_like" | "slice_like" | "broadcast_like" | "_contrib_BilinearResize2D" => &node.inputs()[..1],
        _ => node.inputs(),
    }
}

/// Goes back along first inputs for as long as `passes` holds.
fn behind(mut entry: &Entry, passes: impl Fn(&Node) -> bool) -> &Entry {
    while let Some(input) = entry.node.inputs().first().filter(|_| passes(&entry.node)) {
        entry = input;
    }
    entry
}

fn numbers_in(tuple: &str) -> Vec<f64> {
    let items = tuple.split(',').map(|item| item.trim_matches(|letter| "()[] L".contains(letter)));
    items.filter(|item| !item.is_empty()).map(|item| item.parse().unwrap_or(0.0)).collect()
}

/// Empty for a variable.
fn operator(node: &Node) -> &'static str {
    node.operation().map_or("", |operation| operation.name())
}

fn key(node: &Arc<Node>) -> *const Node {
    Arc::as_ptr(node)
}
