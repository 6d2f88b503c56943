"""Expressions in TensorFlow's API, one to a line, with the values that they name.

`test_calls.py` holds their traced results against their eager ones, and `tests/oracle/compat` holds
both against TensorFlow's.
"""

import numpy as np

CALLS = """
tf.shape_n([m, v])
tf.image.resize(pics, np.array([4.7, 3.2]), "area"), tf.constant(np.array([1.7, 300]), tf.int32)
ids + np.array([1.7]), tf.constant(np.array([300]), tf.uint8), tf.constant(np.array([2]), tf.bool)
tf.reshape(m, np.array([2.0, 6.0])), tf.zeros(np.array([2.0]))
tf.broadcast_dynamic_shape([2, 1], [3])
tf.saturate_cast(m * 300, tf.uint8), tf.saturate_cast(m * 1e10, tf.int32)
tuple(tf.unique_with_counts(ids))
tf.reverse_sequence(m, [2, 4, 1], seq_axis=1, batch_axis=0)
tf.batch_to_space(tf.space_to_batch(pics, [2, 2], [[0, 0], [0, 0]]), [2, 2], [[1, 0], [0, 1]])
tf.required_space_to_batch_paddings([5, 6], [2, 4])
tf.histogram_fixed_width(m, [-1.0, 1.0], 4), tf.histogram_fixed_width_bins(m, [-1.0, 1.0], 4)
tf.edit_distance(words.to_sparse(), words[::-1].to_sparse())
tf.fingerprint(text)
v1.batch_gather(m, [[0], [3], [1]]), tuple(v1.setdiff1d(ids, [1]))
v1.sparse_to_dense([1, 3], [5], [2.0, 4.0])
tf.cond(v[0] > 0, lambda: [v], lambda: [-v]), v1.cond(v[0] > 0, lambda: [v], lambda: [-v])
tf.case([(v[0] > 9, lambda: v), (v[0] < 9, lambda: 2 * v)], lambda: 3 * v)
tf.switch_case(ids[1], [lambda: v, lambda: 2 * v, lambda: 3 * v])
tf.while_loop(lambda i, x: i < 5, lambda i, x: (i + 1, x * 2), (0, v), maximum_iterations=3)
tf.while_loop(lambda i: i < 5, lambda i: [i + 2], [ids[0]])
tf.map_fn(lambda row: row[0] * row[1], (m, m), fn_output_signature=tf.float32)
tf.map_fn(tf.reduce_sum, rag, fn_output_signature=tf.float32)
tf.map_fn(lambda n: tf.range(n), ids, fn_output_signature=tf.RaggedTensorSpec([None], tf.int32, 0))
tf.vectorized_map(lambda row: tf.tensordot(row, row, 0), m)
tf.scan(lambda a, x: a * 2 + x, m), tf.scan(lambda a, x: a + x, m, v, reverse=True)
tf.foldl(lambda a, x: a * 2 + x, m), tf.foldr(lambda a, x: a * 2 + x, m, v)
tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, v).write(1, -v).stack()
tf.TensorArray(tf.float32, 3).unstack(m).gather([2, 0])
tf.TensorArray(tf.float32, 2, infer_shape=False).split(m, [1, 2]).concat()
tf.image.yuv_to_rgb(pics), tf.image.rgb_to_yuv(pics), tf.image.rgb_to_yiq(pics)
tf.image.yiq_to_rgb(pics)
tf.image.adjust_hue(pics, 0.2), tf.image.adjust_saturation(pics, 0.5)
tf.image.adjust_gamma(pics, 2.0, 0.5)
tf.image.adjust_jpeg_quality(pics[0], 70)
tf.image.stateless_random_brightness(pics, 0.2, (1, 2))
tf.image.stateless_random_contrast(pics, 0.5, 1.5, (1, 2))
tf.image.stateless_random_crop(pics[0], [5, 4, 3], (1, 2))
tf.image.stateless_random_hue(pics, 0.2, (1, 2))
tf.image.stateless_random_saturation(pics, 0.5, 1.5, (1, 2))
[tf.image.stateless_random_flip_left_right(x, (n, 2)) for n in range(4) for x in (pics, pics[0])]
tf.image.stateless_random_flip_up_down(pics, (3, 2))
tf.shape(tf.image.random_crop(pics, [2, 3, 3, 3])), tf.shape(tf.image.random_flip_left_right(pics))
tf.image.extract_patches(pics, [1, 3, 3, 1], [1, 4, 4, 1], [1, 1, 1, 1], "SAME")
tf.image.draw_bounding_boxes(pics, [[[0.1, 0.1, 0.8, 0.8]]] * 2, [[1.0, 0.0, 0.0]])
tf.image.image_gradients(pics), tf.image.sobel_edges(pics), tf.image.total_variation(pics)
tf.image.psnr(pics, pics**2, 1.0), tf.image.ssim(pics, pics**2, 1.0)
tf.io.parse_example([record], {"x": tf.io.VarLenFeature(tf.int64)})
tf.io.parse_example([record], {"x": tf.io.RaggedFeature(tf.int64)})
tf.io.parse_single_example(record, {"x": tf.io.FixedLenSequenceFeature([], tf.int64, True)})
tf.io.parse_single_example(record, {"y": tf.io.FixedLenFeature([2], tf.float32, [1.0, 2.0])})
v1.parse_single_example(record, {"x": tf.io.FixedLenFeature([2], tf.int64)})
tf.io.parse_single_sequence_example(record, {"x": tf.io.VarLenFeature(tf.int64)})
tf.io.decode_csv(["1,,a", "2,3.5,b"], [0, 1.5, ""]), tf.io.is_jpeg(text[0])
tf.io.deserialize_many_sparse(tf.io.serialize_many_sparse(sp), tf.float32)
tf.linalg.adjoint(m), tf.linalg.tensor_diag_part(pd), tf.linalg.normalize(m, axis=1)
tf.linalg.cholesky_solve(tf.linalg.cholesky(pd), m), tf.linalg.logdet(pd), tf.linalg.eigvalsh(pd)
tf.linalg.lstsq(pd, m), tf.linalg.matrix_rank(m), tf.linalg.pinv(m), tf.linalg.expm(pd / 9)
tf.math.bessel_i0(m), tf.math.bessel_i1e(m), tf.math.erfinv(pics), tf.math.erfcinv(pics)
tf.math.xdivy(m, v), tf.math.xlog1py(m, v**2), tf.math.lbeta(m**2), tf.math.reciprocal_no_nan(m)
tf.math.polyval([1.0, 2.0, 3.0], v), tf.math.cumulative_logsumexp(m, 1), tf.math.zero_fraction(ids)
tf.math.reduce_euclidean_norm(m, 1), tf.math.is_non_decreasing(ids), tf.math.scalar_mul(2.0, m)
tf.math.unsorted_segment_mean(v, ids, 4), tf.math.unsorted_segment_sqrt_n(v, ids, 4)
tf.math.bincount(ids, v), tf.math.bincount([ids], minlength=5, axis=-1)
tf.math.confusion_matrix(ids, ids[::-1]), tf.math.in_top_k(ids[:3], m, 2)
tf.sets.intersection([ids], [[1, 5]]), tf.sets.size(tf.sets.union([ids], [[1, 5]]))
tf.sets.difference([ids], [[1, 5]])
tf.bitwise.bitwise_and(ids, 1), tf.bitwise.left_shift(ids, 2)
tf.nn.crelu(m), v1.nn.xw_plus_b(pd, m, v), tf.nn.convolution(pics, kernel, padding="SAME")
tf.nn.atrous_conv2d(pics, kernel, 2, "SAME")
tf.nn.separable_conv2d(pics, kernel, tf.ones([1, 1, 6, 2]), [1, 2, 2, 1], "VALID")
tf.nn.conv1d_transpose(pics[0, :, :, :2], kernel[0], [12, 24, 3], 2)
tf.nn.conv3d_transpose(pics[None, ..., :2], kernel[None], [1, 2, 12, 12, 3], 1)
tf.nn.pool(pics, [2, 2], "AVG", [2, 2]), tf.nn.max_pool1d(pics[0], 2, 2, "VALID")
tuple(tf.nn.max_pool_with_argmax(pics, 2, 2, "SAME"))
tf.nn.erosion2d(pics, kernel[..., 0], [1, 1, 1, 1], "SAME", "NHWC", [1, 1, 1, 1])
tf.nn.weighted_cross_entropy_with_logits(m**2, m, 2.0), tf.nn.log_poisson_loss(m**2 * 4, m, True)
tf.nn.compute_average_loss(v, global_batch_size=8), tf.nn.weighted_moments(m, [1], v**2)
[tf.nn.embedding_lookup_sparse(m, sp.with_values([0, 2, 1]), sp, c) for c in ("mean", "sqrtn")]
tf.nn.ctc_greedy_decoder(pics[0], [12] * 12)
tf.nn.ctc_beam_search_decoder(pics[0], [12] * 12, 4)
tf.nn.ctc_loss([[1, 2], [2, 0]], pics[:, 0], [2, 1], [12, 9], False)
v1.nn.fused_batch_norm(pics, v[:3], v[1:])
v1.losses.mean_squared_error(m, m**2, [[1.0], [0.0], [2.0]]), v1.losses.absolute_difference(m, -m)
v1.losses.softmax_cross_entropy(tf.one_hot(ids[:3], 4), m, label_smoothing=0.1)
v1.losses.sigmoid_cross_entropy(m**2, m, label_smoothing=0.1, reduction="weighted_sum")
v1.losses.sparse_softmax_cross_entropy(ids[:3], m)
rag + 1, rag * rag, tf.tanh(rag), tf.cast(rag, tf.int32), rag > 2, tf.where(rag > 2, rag, -rag)
rag[0], rag[1:], rag[:, :2], rag[:, -1:], rag[2, 1], rag[::-1], rag[:, None]
rag.to_tensor(9.0), rag.to_tensor(shape=[2, 5]), rag.to_sparse(), rag.bounding_shape()
rag.row_lengths(), rag.value_rowids(), rag.row_starts(), rag.nrows(), rag.merge_dims(0, 1)
[f(rag, a) for f in (tf.reduce_sum, tf.reduce_max, tf.reduce_mean) for a in (None, 0, 1)]
tf.math.reduce_variance(rag[::2], 1), tf.reduce_any(rag > 2, 1), tf.nn.softmax(rag)
tf.concat([rag, rag], 0), tf.concat([rag, m], 1), tf.stack([rag, rag], 1), tf.tile(rag, [2, 2])
tf.gather(rag, [2, 0]), tf.gather(v, tf.cast(rag, tf.int32) % 4), tf.reverse(rag, [1])
tf.expand_dims(rag, -1), tf.one_hot(tf.cast(rag, tf.int32), 6), tf.size(rag)
tf.RaggedTensor.from_tensor(m, lengths=[1, 0, 4]), tf.RaggedTensor.from_tensor([ids], padding=1)
tf.RaggedTensor.from_row_lengths(v, [1, 3]), tf.RaggedTensor.from_value_rowids(v, [0, 0, 2, 2])
tf.RaggedTensor.from_sparse(rag.to_sparse()), tf.RaggedTensor.from_row_starts(v, [0, 1])
tf.ragged.range(ids), tf.ragged.boolean_mask(rag, rag > 2), tf.ragged.stack([v, v[:1]])
tf.ragged.map_flat_values(tf.add, rag, rag), tf.ragged.stack_dynamic_partitions(v, ids, 4)
tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1)
tf.ragged.row_splits_to_segment_ids(rag.row_splits), tf.ragged.segment_ids_to_row_splits([0, 2])
tf.random.stateless_truncated_normal([3], (1, 2)), tf.random.stateless_categorical(m, 5, (1, 2))
tf.random.split((1, 2), 3), tf.random.fold_in((1, 2), 5)
tf.shape(tf.random.gamma([2], v**2)), tf.shape(tf.random.poisson([2], 3.0))
tf.signal.fftshift(m), tf.signal.ifftshift(m, 0), tf.signal.irfft2d(tf.signal.rfft2d(m))
tf.signal.overlap_and_add(m, 2)
tf.signal.inverse_stft(tf.signal.stft(pics[0, :, :, 0], 4, 2), 4, 2)
tf.signal.inverse_stft_window_fn(2)(8, tf.float32)
[tf.signal.dct(m, kind, norm=norm) for kind in (2, 3, 4) for norm in (None, "ortho")]
tf.signal.dct(m, 1), tf.signal.idct(m, n=6)
tf.sparse.to_dense(sp, 7.0), tf.sparse.from_dense(ids), tf.sparse.eye(2, 3), tf.sparse.transpose(sp)
tf.sparse.reshape(sp, [-1, 2]), tf.sparse.reset_shape(sp), tf.sparse.expand_dims(sp, 1)
tf.sparse.retain(sp, [True, False, True]), tf.sparse.slice(sp, [0, 1], [2, 3]), sp * m, tf.shape(sp)
tf.sparse.split(sp, 2, 1), tf.sparse.concat(0, [sp, sp]), tf.sparse.fill_empty_rows(sp, 1.0)
tf.sparse.add(sp, m), tf.sparse.add(sp, sp), tf.sparse.maximum(sp, sp), tf.sparse.softmax(sp)
tf.sparse.sparse_dense_matmul(sp, m, adjoint_b=True), tf.sparse.sparse_dense_matmul(pd, sp)
tf.sparse.reduce_sum(sp, 1), tf.sparse.reduce_max(sp), tf.sparse.map_values(tf.exp, sp), tf.sqrt(sp)
tf.sparse.segment_mean(m, [0, 2], [0, 0]), tf.sparse.bincount([ids], axis=-1)
tf.sparse.to_indicator(sp.with_values([0, 2, 1]), 3)
tf.sparse.cross([words.to_sparse(), text[:, None]])
tf.sparse.cross_hashed([words.to_sparse(), text[:, None]], 50)
tf.strings.split(text), tf.strings.split(text[0], "t"), tf.strings.split([text])
tf.strings.split(words, "e")
v1.strings.split(text), v1.string_split(text, "te"), tf.strings.bytes_split(text)
tf.strings.unicode_decode_with_offsets(text, "UTF-8"), tf.strings.unicode_split(text, "UTF-8")
tf.strings.unicode_encode(tf.strings.unicode_decode(text, "UTF-8"), "UTF-16-BE")
tf.strings.ngrams(words, [1, 2], pad_values="#"), tf.strings.ngrams(text, 2)
tf.strings.format("{} and {}", (ids, text[0])), tf.strings.to_hash_bucket(text, 9)
tf.strings.upper(words), tf.strings.length(words), tf.strings.reduce_join(words, 1, separator="-")
tf.strings.unsorted_segment_join(text, [1, 1], 2, "+"), tf.strings.join([words, "!"])
tf.constant_initializer([1, 2, 3, 4])([2, 2]), tf.ones_initializer()([2], tf.int32)
tf.nest.map_structure(tf.negative, {"a": rag.values, "b": [v]}), tf.nest.flatten([sp], True)
""".strip().splitlines()


def evaluate(tf, source, *, traced):
    """The results, as nested lists of arrays."""
    random = np.random.default_rng(0)
    m = random.uniform(-1, 1, (3, 4)).astype(np.float32)
    arrays = {
        "m": m,
        "v": m[0] * 2,
        "pd": m @ m.T + np.eye(3, dtype=np.float32),
        "ids": np.int32([1, 2, 0, 1]),
        "pics": random.uniform(0.05, 0.95, (2, 12, 12, 3)).astype(np.float32),
        "kernel": random.uniform(-1, 1, (3, 3, 3, 2)).astype(np.float32),
        "text": ["the café here", "tea"],
    }
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[3, 4]))
    record = tf.train.Example(features=tf.train.Features(feature={"x": feature}))
    values = {name: tf.constant(array) for name, array in arrays.items()} | {
        "rag": tf.ragged.constant([[1.0, 2.0, 3.0], [], [4.0, 5.0]]),
        "words": tf.ragged.constant([["a", "be", "c"], ["be"]]),
        "sp": tf.SparseTensor([[0, 1], [0, 3], [2, 2]], [1.0, 2.0, 4.0], [3, 4]),
        "record": tf.constant(record.SerializeToString()),
    }

    def compute(values):
        return eval(source, {"np": np, "tf": tf, "v1": tf.compat.v1, **values})

    return _plain(tf, (tf.function(compute, autograph=False) if traced else compute)(values))


def _plain(tf, value):
    if isinstance(value, dict):
        return [[np.array(key), _plain(tf, item)] for key, item in sorted(value.items())]
    if isinstance(value, list | tuple):
        return [_plain(tf, item) for item in value]
    if isinstance(value, tf.RaggedTensor):
        return [np.array("ragged"), _plain(tf, value.values), value.row_splits.numpy()]
    if isinstance(value, tf.SparseTensor):
        return _plain(tf, [value.indices, value.values, value.dense_shape])
    return np.asarray(tf.convert_to_tensor(value).numpy())


def assert_alike(found, expected):
    if isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif expected.dtype.kind in "fc":
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)
