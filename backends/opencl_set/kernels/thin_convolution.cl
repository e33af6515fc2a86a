// A convolution with too few filters or pixels for a product of matrices, as a depthwise one has. Each work-item
// sums one result, and its neighbours find the same elements in the cache.

kernel void thin_convolution(
    global const Element *restrict x, global const Weight *restrict weight, global const Bias *restrict bias,
    global const Scale *restrict scales, global Result *restrict out, const Plan plan, const Scalars scalars
) {
    const uindex_t number = get_global_id(0), filters = plan.groups * plan.filters, pixels = plan.pixels;
    if (number >= filters * pixels) return;
    // Neighbouring work-items take the results that read neighbouring elements.
    const bool channels_last = abs(plan.x[1]) < abs(plan.x[3]);
    const uindex_t inner = channels_last ? filters : pixels, slow = number / inner, fast = number - slow * inner;
    const index_t filter = channels_last ? fast : slow, group = (uindex_t)filter / (uindex_t)plan.filters;
    const Pixel pixel = pixel_at(&plan, channels_last ? slow : fast);
    const index_t top = pixel.row * plan.down - plan.top, left = pixel.column * plan.across - plan.left;
    x += plan.starts[0] + pixel.image * plan.x[0] + group * plan.channels * plan.x[1];
    weight += plan.starts[1] + group * plan.weight_group + (filter - group * plan.filters) * plan.weight[0];

    Sum sum;
    widen_bias(bias[plan.starts[2] + filter * plan.bias], &sum, scalars);
    for (index_t channel = 0; channel < plan.channels; channel++) {
        for (index_t i = 0, row = top; i < plan.tap_rows; i++, row += plan.dilation_down) {
            if ((uindex_t)row >= plan.height) continue;
            for (index_t j = 0, column = left; j < plan.tap_columns; j++, column += plan.dilation_across) {
                if ((uindex_t)column >= plan.width) continue;
                Sum element, factor;
                widen_element(x[channel * plan.x[1] + row * plan.x[2] + column * plan.x[3]], &element, scalars);
                widen_weight(weight[channel * plan.weight[1] + i * plan.weight[2] + j * plan.weight[3]], &factor, scalars);
                sum += element * factor;
            }
        }
    }
    Result result;
    finish(sum, &result, scalars_of_filter(&plan, scales, filter, scalars));
    out[plan.starts[4] + pixel.image * plan.out[0] + filter * plan.out[1] + pixel.row * plan.out[2] + pixel.column * plan.out[3]] = result;
}
