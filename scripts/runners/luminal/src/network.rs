//! The forward pass. Luminal's own layers need their sizes at compile time, so these are made of its tensor operations.

use luminal::prelude::{symbolic::Expression, *};
use samestep_kit::{Node, Op, Result, Slot, unsupported};

/// A size that the type leaves open.
type Any = Dyn<'-'>;
/// A batch with a row for each pixel and a column for each channel, or with a row for each flat sample.
pub type Matrix = GraphTensor<(Any, Any)>;

/// Every `taps`th value of the protocol's tensor `index`, from `tap` on: one place of a convolution's kernel.
pub struct Parameter {
    pub tensor: Matrix,
    pub index: usize,
    pub tap: usize,
    pub taps: usize,
}

fn reshape<From: Shape, To: Shape>(x: GraphTensor<From>, dims: &[usize]) -> GraphTensor<To> {
    x.contiguous().dyn_reshape(dims.iter().map(|&dim| dim.into()).collect())
}

fn permute(x: Matrix, dims: &[usize], axes: &[usize]) -> GraphTensor<()> {
    let mut x = reshape(x, dims);
    x.shape.permute(axes);
    x
}

/// Keeps a range of each leading axis.
fn slice(mut x: GraphTensor<()>, ranges: &[(usize, usize)]) -> GraphTensor<()> {
    let ranges: Vec<(Expression, Expression)> = ranges.iter().map(|&(from, to)| (from.into(), to.into())).collect();
    x.shape.slice(&ranges);
    x
}

/// As a batch of one. The CPU compiler's pattern for a product of two matrices never matches what `matmul` makes.
fn product(x: Matrix, weight: Matrix) -> Matrix {
    let size = |matrix: Matrix, axis: usize| matrix.shape.shape()[axis].to_usize().expect("sizes are fixed");
    let stacked: GraphTensor<(Any, Any, Any)> = reshape(x, &[1, size(x, 0), size(x, 1)]);
    reshape(stacked.matmul(weight), &[size(x, 0), size(weight, 1)])
}

pub struct Network<'a> {
    pub graph: &'a mut Graph,
    pub batch: usize,
    pub parameters: Vec<Parameter>,
}

impl Network<'_> {
    /// The images, as the protocol lays them out, and the logits.
    pub fn build(&mut self, layers: &[Node], [channels, rows, columns]: [usize; 3]) -> Result<(Matrix, Matrix)> {
        let images: Matrix = self.graph.named_tensor("Images");
        let turned = permute(images, &[self.batch, channels, rows * columns], &[0, 2, 1]);
        let last = if channels == 1 { images.no_shape() } else { turned };
        let pixels = reshape(last, &[self.batch * rows * columns, channels]);
        Ok((images, layers.iter().try_fold(pixels, |x, layer| self.layer(layer, x))?))
    }

    fn layer(&mut self, layer: &Node, x: Matrix) -> Result<Matrix> {
        Ok(match layer.op {
            Op::Dense { .. } => {
                let rows = product(x, self.weight(layer, 0, 1));
                self.biased(layer, rows)
            }
            Op::Conv { kernel, stride, padding, .. } => {
                let maps = self.conv(layer, x, kernel, stride, padding);
                self.biased(layer, maps)
            }
            Op::MaxPool { kernel } => self.max_pool(layer, x, kernel),
            Op::Relu => x.relu(),
            // Its own `tanh` negates a constant, which needs sizes in the type.
            Op::Tanh => (x * 2.0).sigmoid() * 2.0 + -1.0,
            Op::Flatten => {
                let (channels, size) = (layer.input[0], layer.output[0]);
                reshape(permute(x, &[self.batch, size / channels, channels], &[0, 2, 1]), &[self.batch, size])
            }
            ref other => return unsupported(format!("{other:?} is not written yet")),
        })
    }

    fn parameter(&mut self, slot: &Slot, tap: usize, taps: usize) -> Matrix {
        let tensor = self.graph.named_tensor(&slot.name).keep();
        self.parameters.push(Parameter { tensor, index: slot.index, tap, taps });
        tensor
    }

    /// As (in, out).
    fn weight(&mut self, layer: &Node, tap: usize, taps: usize) -> Matrix {
        let slot = &layer.tensors[0];
        let weight: Matrix = reshape(self.parameter(slot, tap, taps), &slot.shape[..2]);
        weight.permute::<_, Axes2<1, 0>>()
    }

    fn biased(&mut self, layer: &Node, x: Matrix) -> Matrix {
        let Some(slot) = layer.tensor("bias") else { return x };
        let bias: GraphTensor<(Any,)> = reshape(self.parameter(slot, 0, 1), &slot.shape);
        x + bias.expand::<_, Axis<0>>()
    }

    /// One product for each place of the kernel. Luminal's `pool_last_dim` would copy each row once for every window.
    fn conv(&mut self, layer: &Node, x: Matrix, kernel: usize, stride: usize, padding: usize) -> Matrix {
        let (batch, channels, rows, columns) = (self.batch, layer.input[0], layer.output[1], layer.output[2]);
        // A slice has no step. So a stride takes the first pixel of each tile, and the last tiles need room.
        let (margin, [height, width]) = ((padding, padding + stride - 1), [layer.input[1], layer.input[2]]);
        let images: GraphTensor<()> = reshape(x, &[batch, height, width, channels]);
        let padded: GraphTensor<()> = images.pad(&[(0, 0), margin, margin]);
        let border = margin.0 + margin.1;
        let padded = reshape(padded, &[batch, height + border, width + border, channels]);
        let products = (0..kernel * kernel).map(|tap| {
            let (top, left) = (tap / kernel, tap % kernel);
            let mut shifted = slice(padded, &[(0, batch), (top, top + rows * stride), (left, left + columns * stride)]);
            if stride > 1 {
                let tiles = reshape(shifted, &[batch * rows, stride, columns, stride, channels]);
                shifted = slice(tiles, &[(0, batch * rows), (0, 1), (0, columns), (0, 1)]);
            }
            let shifted: Matrix = reshape(shifted, &[batch * rows * columns, channels]);
            product(shifted, self.weight(layer, tap, kernel * kernel))
        });
        products.reduce(|sum, term| sum + term).expect("a kernel has a place")
    }

    fn max_pool(&self, layer: &Node, x: Matrix, kernel: usize) -> Matrix {
        let (batch, channels, rows, columns) = (self.batch, layer.output[0], layer.output[1], layer.output[2]);
        let mut images = reshape(x, &[batch, layer.input[1], layer.input[2], channels]);
        if layer.input[1..] != [rows * kernel, columns * kernel] {
            images = slice(images, &[(0, batch), (0, rows * kernel), (0, columns * kernel)]);
        }
        let tiles: GraphTensor<(Any, Any, Any, Any, Any)> =
            reshape(images, &[batch * rows, kernel, columns, kernel, channels]);
        reshape(tiles.max_reduce::<_, Axes2<1, 3>>(), &[batch * rows * columns, channels])
    }
}
