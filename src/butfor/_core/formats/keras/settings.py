"""The settings that each kind of layer has had, from Keras 2.0 on.

Each is read by a rule, or acts only in training. Any other may change what the layer computes.
"""

from collections.abc import Iterator

from butfor._core.formats.keras.layer import Layer

NEWEST_KNOWN = (3, 16)

_OF_ANY_LAYER = "name trainable dtype batch_input_shape"
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_LORA = "lora_rank lora_alpha"
_RECURRENT = """units activation use_bias return_sequences return_state go_backwards stateful unroll
    time_major zero_output_for_mask dropout recurrent_dropout seed implementation use_cudnn"""
_OF_KINDS = {
    "Sequential": "layers build_input_shape",
    "Functional Model": "layers input_layers output_layers",
    "InputLayer": "batch_shape sparse ragged optional",
    "Dense": f"units activation use_bias {_LORA}",
    "Activation": "activation",
    "ReLU": "max_value negative_slope threshold",
    "LeakyReLU ELU": "alpha negative_slope",
    "PReLU": "shared_axes",
    "Softmax Concatenate ops.Softmax ops.Concatenate": "axis",
    "BatchNormalization": """axis momentum epsilon center scale synchronized fused renorm
        renorm_clipping renorm_momentum""",
    "Normalization": "axis mean variance invert",
    "Rescaling": "scale offset",
    "ActivityRegularization": "l1 l2",
    "Dropout AlphaDropout GaussianDropout SpatialDropout1D SpatialDropout2D": """rate seed
        noise_shape data_format""",
    "SpatialDropout3D": "rate seed noise_shape data_format",
    "Masking": "mask_value",
    "GaussianNoise": "stddev seed",
    "Flatten": "data_format",
    "Reshape": "target_shape",
    "Permute": "dims",
    "RepeatVector": "n",
    "TimeDistributed": "layer",
    "Bidirectional": "layer backward_layer merge_mode",
    "Embedding": f"input_dim output_dim mask_zero input_length sparse {_LORA}",
    "SimpleRNN": _RECURRENT,
    "LSTM": f"{_RECURRENT} recurrent_activation unit_forget_bias",
    "GRU": f"{_RECURRENT} recurrent_activation reset_after",
    "Conv1D Conv2D Conv3D": f"""filters kernel_size strides padding data_format dilation_rate
        groups activation use_bias {_LORA}""",
    "MaxPooling1D MaxPooling2D MaxPooling3D": "pool_size strides padding data_format",
    "AveragePooling1D AveragePooling2D AveragePooling3D": "pool_size strides padding data_format",
    "GlobalMaxPooling1D GlobalMaxPooling2D GlobalMaxPooling3D": "data_format keepdims",
    "GlobalAveragePooling1D GlobalAveragePooling2D GlobalAveragePooling3D": "data_format keepdims",
    "ZeroPadding1D ZeroPadding2D ZeroPadding3D": "padding data_format",
}
_KNOWN = {kind: names.split() for kinds, names in _OF_KINDS.items() for kind in kinds.split()}


def unknown_settings(model: Layer) -> Iterator[str]:
    """Name each as "layer.setting". One that is None is switched off, as Keras's new ones start."""
    for layer in model.walk():
        known = [*_OF_ANY_LAYER.split(), *_KNOWN.get(layer.kind, ())]
        if layer.entry["class_name"] == "TFOpLambda":
            known.append("function")
        for key, value in layer.config.items():
            if not (value is None or key in known or key.endswith(_FOR_TRAINING)):
                yield f"{layer.name}.{key}"
