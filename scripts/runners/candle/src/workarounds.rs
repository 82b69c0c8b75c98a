//! Other ways to write the operations whose gradients candle gets wrong.

use candle_core::{D, Result, Tensor};

/// Drops the rows and columns that no window of `side` covers. The gradients of both poolings are misaligned by them.
pub fn whole_windows(x: &Tensor, side: usize) -> Result<Tensor> {
    let (_, _, rows, columns) = x.dims4()?;
    x.narrow(2, 0, rows - rows % side)?.narrow(3, 0, columns - columns % side)
}

/// Max-pooling as a gather of each window's first maximum, whose gradient is exact.
///
/// The gradient of `max_pool2d` is multiplied by the share of the window that ties for the maximum.
pub fn gather_pool(x: &Tensor, side: usize) -> Result<Tensor> {
    let (batch, channels, rows, columns) = x.dims4()?;
    let (rows, columns) = (rows / side, columns / side);
    let windows = whole_windows(x, side)?
        .reshape((batch * channels * rows, side, columns, side))?
        .transpose(1, 2)?
        .reshape(((), side * side))?;
    let first = windows.detach().argmax_keepdim(D::Minus1)?;
    windows.gather(&first, D::Minus1)?.reshape((batch, channels, rows, columns))
}

/// A convolution as one matrix product with the unrolled windows.
///
/// The backward pass of `conv2d` convolves with a transposed gradient, which Metal's backend reads as if it were
/// contiguous. It also fails on any device if the stride leaves unequal numbers of rows and columns over.
pub fn product_conv(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<Tensor>,
    stride: usize,
    padding: usize,
) -> Result<Tensor> {
    let (channels, _, side, _) = weight.dims4()?;
    let x = x.pad_with_zeros(2, padding, padding)?.pad_with_zeros(3, padding, padding)?;
    let (rows, columns) = ((x.dim(2)? - side) / stride + 1, (x.dim(3)? - side) / stride + 1);
    let take = |x: &Tensor, axis: usize, start: usize, count: usize| match stride {
        1 => x.narrow(axis, start, count),
        _ => {
            let places = (0..count).map(|place| (start + place * stride) as u32);
            x.contiguous()?.index_select(&Tensor::from_iter(places, x.device())?, axis)
        }
    };
    let shifted = (0..side * side)
        .map(|at| take(&take(&x, 2, at / side, rows)?, 3, at % side, columns))
        .collect::<Result<Vec<_>>>()?;
    let windows = Tensor::stack(&shifted, 2)?.reshape((x.dim(0)?, (), rows * columns))?;
    let mut products = weight.flatten_from(1)?.broadcast_matmul(&windows)?;
    if let Some(bias) = bias {
        products = products.broadcast_add(&bias.unsqueeze(1)?)?;
    }
    products.reshape(((), channels, rows, columns))
}
