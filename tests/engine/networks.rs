//! Small networks with seeded weights, built from the patterns that the graph passes look for.

use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use remx::cpu::Cpu;
use remx::graph::Graph;
use remx::mxnet::params::Params;
use remx::mxnet::{AttributeMap, Inputs, Symbol};
use remx::plan::Model;
use remx::tensor::{DType, PartialShape, Shape, ShapeMode, Tensor};

pub fn settled(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct Network {
    pub data: Tensor,
    pub outputs: Vec<Symbol>,
    weights: Vec<(String, Tensor)>,
    random: Pcg64,
    nodes: usize,
}

impl Network {
    /// Gives the network and its input.
    pub fn new(seed: u64, input_shape: &[usize]) -> (Self, Symbol) {
        let mut random = Pcg64::seed_from_u64(seed);
        let data = uniform(&mut random, input_shape, -1.0..1.0);
        (
            Self { data, outputs: Vec::new(), weights: Vec::new(), random, nodes: 0 },
            Symbol::variable("data", AttributeMap::new()),
        )
    }

    pub fn random(seed: u64) -> Self {
        let mut sizes = Pcg64::seed_from_u64(!seed);
        let shape = [sizes.random_range(1..3), 3, sizes.random_range(5..20), sizes.random_range(5..20)];
        let (mut network, data) = Self::new(seed, &shape);
        let channels = network.pick(&[4, 8, 18]);
        let mut x = network.layer(&data, channels, 3, "");
        for _ in 0..network.pick(&[1, 2, 3, 4]) {
            x = network.block(&x);
            if network.pick(&[true, false, false, false]) {
                network.outputs.push(x.clone());
            }
        }
        let head = network.head(&x);
        network.outputs.push(head);
        network
    }

    pub fn symbol(&self) -> Symbol {
        Symbol::group(&self.outputs)
    }

    pub fn weights(&self) -> Params {
        let (names, arrays) =
            self.weights.iter().map(|(name, tensor)| (format!("arg:{name}"), tensor.clone().into())).unzip();
        Params { arrays, names }
    }

    /// `symbol` on this network's weights.
    pub fn graph(&self, symbol: &Symbol) -> remx::Result<Graph> {
        symbol.with_weights(self.weights(), &self.inputs(), ShapeMode::Legacy)
    }

    pub fn open(&self, symbol: &Symbol, cpu: &Cpu) -> remx::Result<Model> {
        Model::open(self.graph(symbol)?, cpu)
    }

    pub fn inputs(&self) -> [(String, DType); 1] {
        [("data".to_owned(), self.data.dtype())]
    }

    /// The data or a weight, by its variable's name.
    pub fn value_of(&self, name: &str) -> Option<&Tensor> {
        if name == "data" {
            Some(&self.data)
        } else {
            self.weights.iter().find(|weight| weight.0 == name).map(|weight| &weight.1)
        }
    }

    /// `call` is the operator's name and its settings, as in `clip a_min=0 a_max=6`. Inputs that are
    /// left out become weights.
    pub fn apply(&mut self, call: &str, inputs: &[&Symbol]) -> Symbol {
        let mut words = call.split_whitespace();
        let operator = words.next().unwrap();
        let settings = words
            .flat_map(|word| word.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        self.nodes += 1;
        let name = format!("node{}", self.nodes);
        let symbol =
            Symbol::apply(operator, &name, settings, AttributeMap::new(), Inputs::Positional(inputs))
                .unwrap();
        for created in symbol.head().unwrap().inputs()[inputs.len()..]
            .iter()
            .filter(|input| !input.name().ends_with("label"))
        {
            let shape = self.shape(&Symbol::group([&Symbol::from_iter([created.clone()]), &symbol]));
            let bound = (3.0 / shape[1..].iter().product::<usize>() as f32).sqrt().min(1.0);
            let range = if created.name().ends_with("_var") { 0.5..1.5 } else { -bound..bound };
            self.weights.push((created.name(), uniform(&mut self.random, &shape, range)));
        }
        symbol
    }

    pub fn chain(&mut self, calls: &[&str], input: &Symbol) -> Symbol {
        calls.iter().fold(input.clone(), |x, call| self.apply(call, &[&x]))
    }

    pub fn constant(&mut self, shape: &[usize]) -> Symbol {
        let name = format!("constant{}", self.weights.len());
        self.weights.push((name.clone(), uniform(&mut self.random, shape, -1.0..1.0)));
        Symbol::variable(&name, AttributeMap::new())
    }

    /// Makes all weights views of one array.
    pub fn join_weights(&mut self) {
        let values = Vec::from_iter(
            self.weights.iter().flat_map(|(_, weight)| weight.to_block::<f32>().unwrap().to_vec()),
        );
        let (whole, mut start) = (Tensor::from_slice(&[values.len()], &values).unwrap(), 0);
        for (_, weight) in &mut self.weights {
            let end = start + weight.spec().count();
            *weight = whole.rows(start..end).unwrap().reshaped(weight.shape()).unwrap();
            start = end;
        }
    }

    /// The shape of the first output.
    pub fn shape(&self, symbol: &Symbol) -> Shape {
        let given = |name: &str| {
            self.value_of(name).map_or_else(PartialShape::default, |value| PartialShape::known(value.shape()))
        };
        symbol.infer_shapes(|node| given(node.name()), ShapeMode::Legacy).unwrap().outputs[0]
            .complete()
            .unwrap()
    }

    /// A layer normalisation over `axis` in small steps or, if it is not `centred`, an RMS normalisation.
    pub fn spelled_normalisation(&mut self, x: &Symbol, axis: usize, centred: bool) -> Symbol {
        let (mean, mut line) = (format!("mean axis={axis} keepdims=True"), self.shape(x));
        let mut x = x.clone();
        if centred {
            let centre = self.apply(&mean, &[&x]);
            x = self.apply("broadcast_sub", &[&x, &centre]);
        }
        let square = self.pick(&["square", "_power_scalar scalar=2"]);
        let spread = self.chain(&[square, &mean, "_plus_scalar scalar=0.1", "sqrt"], &x);
        let normalised = self.apply("broadcast_div", &[&x, &spread]);
        line[axis + 1..].fill(1);
        ["broadcast_mul", "broadcast_add"].into_iter().fold(normalised, |x, call| {
            let operand = self.constant(&line[axis..]);
            self.apply(call, &[&x, &operand])
        })
    }

    /// Attention in small steps, among the rows of `(batch, length, heads, width)`.
    pub fn spelled_attention(&mut self, x: &Symbol, is_masked: bool) -> Symbol {
        let shape = self.shape(x);
        let projection = format!("FullyConnected num_hidden={} flatten=False", shape[3]);
        let [query, key, value] = ["(0,2,1,3)", "(0,2,3,1)", "(0,2,1,3)"]
            .map(|axes| self.chain(&[&projection, &format!("transpose axes={axes}")], x));
        let product = self.apply("_npi_matmul", &[&query, &key]);
        let mut scores = self.apply("_div_scalar scalar=3", &[&product]);
        if is_masked {
            let mask = self.constant(&[shape[0], 1, 1, shape[1]]);
            scores = self.apply("broadcast_add", &[&scores, &mask]);
        }
        let weights = self.apply("softmax axis=-1", &[&scores]);
        let mixed = self.apply("_npi_matmul", &[&weights, &value]);
        self.apply("transpose axes=(0,2,1,3)", &[&mixed])
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.random_range(0..options.len())]
    }

    fn layer(&mut self, x: &Symbol, channels: usize, kernel: usize, settings: &str) -> Symbol {
        let (pad, no_bias) = (kernel / 2, self.pick(&[true, false]));
        let call = format!(
            "Convolution kernel=({kernel},{kernel}) pad=({pad},{pad}) num_filter={channels} no_bias={no_bias} {settings}"
        );
        let x = self.apply(&call, &[x]);
        let normalisation = self.pick(&[
            "BatchNorm",
            "BatchNorm fix_gamma=False eps=0.1",
            "_contrib_BatchNormWithReLU",
            "Dropout",
        ]);
        let x = self.apply(normalisation, &[&x]);
        self.activation(&x)
    }

    fn activation(&mut self, x: &Symbol) -> Symbol {
        let hard_sigmoid = ["_plus_scalar scalar=3", "clip a_min=0 a_max=6", "_div_scalar scalar=6"];
        let normal_cdf = ["_div_scalar scalar=1.4142135623730951", "erf", "_plus_scalar scalar=1"];
        let single: [&[&str]; 11] = [
            &[],
            &[],
            &[],
            &["Activation act_type=relu"],
            &["Activation act_type=softrelu"],
            &["sigmoid"],
            &["clip a_min=-0.5 a_max=0.7"],
            &["LeakyReLU slope=0.1"],
            &["LeakyReLU act_type=prelu"],
            &["LeakyReLU act_type=gelu"],
            &["_maximum_scalar scalar=0", "_minimum_scalar scalar=0.6"],
        ];
        let (factor, gate) = match self.random.random_range(0..single.len() + 3) {
            0 => (x.clone(), self.chain(&hard_sigmoid, x)),
            1 => (self.apply("_mul_scalar scalar=0.5", &[x]), self.chain(&normal_cdf, x)),
            2 => (x.clone(), self.apply("sigmoid", &[x])),
            choice => return self.chain(single[choice - 3], x),
        };
        self.apply("elemwise_mul", &[&factor, &gate])
    }

    fn block(&mut self, x: &Symbol) -> Symbol {
        let channels = self.shape(x)[1];
        let residual = |network: &mut Self, y: &Symbol| {
            let sum = network.apply("elemwise_add", &[y, x]);
            network.activation(&sum)
        };
        match self.random.random_range(0..14) {
            0 => {
                let y = self.layer(x, channels, 3, "");
                residual(self, &y)
            }
            1 => {
                let y = self.layer(x, 2 * channels, 1, "");
                let y = self.layer(&y, 2 * channels, 3, &format!("num_group={}", 2 * channels));
                let y = self.layer(&y, channels, 1, "");
                residual(self, &y)
            }
            2 => {
                let y = self.layer(x, 6, 3, "");
                let y = self.layer(&y, channels, 1, "");
                let y = residual(self, &y);
                let [left, right] = [(); 2].map(|()| self.layer(&y, 8, 1, "stride=(2,3)"));
                self.apply("broadcast_add", &[&left, &right])
            }
            3 => {
                let squeeze =
                    self.pick(&["Pooling global_pool=True pool_type=avg", "mean axis=(2,3) keepdims=True"]);
                let gate = self.apply(squeeze, &[x]);
                let gate = self.layer(&gate, channels, 1, "");
                let gated = self.apply("broadcast_mul", &[x, &gate]);
                if self.pick(&[true, false]) { self.apply("elemwise_add", &[x, &gated]) } else { gated }
            }
            4 => {
                let pooled = self.apply("Pooling kernel=(3,3) pad=(1,1) pool_type=max", &[x]);
                let y = self.layer(x, 2, 1, "num_group=2");
                let y = self.apply("Concat dim=1", &[&pooled, &y]);
                let y = self.apply("BatchNorm fix_gamma=False", &[&y]);
                self.activation(&y)
            }
            5 => {
                let y = self.layer(x, 4, 3, "stride=(2,2)");
                let upsampling: &[&str] = self.pick(&[
                    &["repeat axis=-1 repeats=2", "repeat axis=-2 repeats=2"][..],
                    &["UpSampling scale=2 sample_type=nearest"],
                    &["Deconvolution kernel=(4,4) stride=(2,2) pad=(1,1) num_filter=4", "BatchNorm", "relu"],
                    &["_contrib_BilinearResize2D height=40 width=40"],
                ]);
                let y = self.chain(upsampling, &y);
                let y = self.apply("slice_like axes=(2,3)", &[&y, x]);
                self.apply("Concat dim=1", &[&y, x])
            }
            6 => {
                let first_axis = self.pick(&[0, 1, 3]);
                let scale = self.constant(&[1, channels, 1, 1][first_axis..]);
                let normalisation =
                    self.pick(&["L2Normalization mode=channel", "LRN nsize=3", "softmax axis=1"]);
                let y = self.apply(normalisation, &[x]);
                self.apply("broadcast_mul", &[&scale, &y])
            }
            7 => {
                let halves = self.apply("SliceChannel num_outputs=2", &[x]);
                self.apply("Concat dim=-3", &[&halves.output(1).unwrap(), &halves.output(0).unwrap()])
            }
            8 => self.chain(
                &["Pad mode=edge pad_width=(0,0,0,0,1,0,0,2)", "slice_axis axis=3 begin=1 end=None"],
                x,
            ),
            12 => {
                let affine = ["_mul_scalar scalar=-1.5", "_plus_scalar scalar=0.25"];
                let mut y = x.clone();
                for kernel in ["(3,3) pad=(1,1)", "(1,1)", "(3,3) pad=(1,1)"] {
                    y = self.apply(&format!("Convolution kernel={kernel} num_filter={channels}"), &[&y]);
                    y = self.chain(&[affine[0], affine[1], "tanh"], &y);
                    let steps = self.pick(&[&affine[..], &affine[..1], &affine[1..]]);
                    y = self.chain(steps, &y);
                }
                y
            }
            13 => {
                let wide = self.layer(x, 64, 1, "");
                let halves = self.apply("SliceChannel num_outputs=2", &[&wide]);
                let [first, second] = [0, 1].map(|half| halves.output(half).unwrap());
                let third = self.layer(&second, 16, 3, "");
                let joined = self.apply("Concat dim=1", &[&second, &third, &first]);
                let y = self.layer(&joined, channels, 1, "");
                residual(self, &y)
            }
            9 => {
                let (axis, centred) = (self.pick(&[1, 2, 3]), self.pick(&[true, false]));
                self.spelled_normalisation(x, axis, centred)
            }
            10 => {
                let is_masked = self.pick(&[true, false]);
                self.spelled_attention(x, is_masked)
            }
            _ => self.chain(&["transpose axes=(0,2,3,1)", "tanh", "transpose axes=(0,3,1,2)"], x),
        }
    }

    fn head(&mut self, x: &Symbol) -> Symbol {
        let calls: &[&str] = self.pick(&[
            &[
                "Flatten",
                "FullyConnected num_hidden=5",
                "BatchNorm",
                "LeakyReLU act_type=prelu",
                "SoftmaxOutput",
            ][..],
            &["Pooling global_pool=True pool_type=max", "FullyConnected num_hidden=7", "relu"],
            &[
                "Reshape shape=(0,0,-1)",
                "transpose axes=(0,2,1)",
                "FullyConnected num_hidden=3 flatten=False",
                "BatchNorm",
            ],
            &["transpose axes=(0,2,3,1)", "Flatten"],
            &["transpose"],
        ]);
        self.chain(calls, x)
    }
}

fn uniform(random: &mut Pcg64, shape: &[usize], range: std::ops::Range<f32>) -> Tensor {
    let values: Vec<_> = (0..shape.iter().product()).map(|_| random.random_range(range.clone())).collect();
    Tensor::from_slice(shape, &values).unwrap()
}
