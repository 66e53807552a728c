# How the package's own layers are made. A layer's arguments become its fields, and are checked by
# their names.

check_count <- function(x, arg) check_whole(x, arg, 1, .Machine$integer.max)

check_sizes <- function(x, arg, min = 1) {
  x <- check_wholes(x, arg)
  if (length(x) == 0 || any(x < min)) {
    abort("argument", "`", arg, "` must be whole numbers from ", min, ".")
  }
  as.double(x)
}

check_share <- function(x, arg) {
  x <- check_number(x, arg)
  if (!isTRUE(x >= 0 && x <= 1)) abort("argument", "`", arg, "` must be from 0 to 1, not ", x, ".")
  x
}

check_setting <- function(x, arg) {
  choices <- switch(arg,
    reduction = c("mean", "sum", "none"),
    approximate = c("none", "tanh"),
    nonlinearity = c("tanh", "relu"),
    padding_mode = c("zeros", "reflect", "replicate", "circular"),
    mode = c("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
  )
  if (!is.null(choices)) return(check_choice(x, choices, arg))
  switch(arg,
    kernel_size = , stride = , dilation = , output_size = , normalized_shape = ,
    size = check_sizes(x, arg),
    padding = , output_padding = check_sizes(x, arg, 0),
    p = , dropout = , momentum = , label_smoothing = check_share(x, arg),
    eps = , layer_norm_eps = , delta = , lambd = , max_norm = check_tolerance(x, arg),
    proj_size = , blank = check_whole(x, arg, 0),
    unflattened_size = check_sizes(if (is_plain_list(x)) unlist(x) else x, arg, -1),
    min_val = , max_val = , lower = , upper = , value = , init = , margin = ,
    negative_slope = , alpha = , beta = , threshold = , norm_type = check_number(x, arg),
    dim = , start_dim = , end_dim = , ignore_index = , padding_idx = ,
    divisor_override = check_whole(x, arg),
    scale_factor = vapply(if (is.numeric(x) && !is.object(x)) x else list(x), check_number, 0, arg),
    weight = , pos_weight = nn_buffer(as_tensor(x, arg)),
    log_input = , full = , swap = , zero_infinity = , keepdim = , scale_grad_by_freq = ,
    include_last_offset = ,
    bias = , inplace = , affine = , elementwise_affine = , track_running_stats = , ceil_mode = ,
    return_indices = , count_include_pad = , align_corners = , log_target = , batch_first = ,
    bidirectional = , add_bias_kv = , add_zero_attn = , norm_first = check_flag(x, arg),
    check_count(x, arg)
  )
}

# Makes a layer whose fields are the arguments of the constructor `kind`. `frame` is the frame of
# that constructor's call, and `checked` names the arguments that it has checked itself.
new_layer <- function(kind, frame = parent.frame(), checked = NULL) {
  self <- new_module(kind, kind)
  defaults <- formals(get(kind, topenv()))
  for (name in setdiff(names(defaults), "...")) {
    value <- get(name, frame)
    is_done <- name %in% checked || is.null(value) && is.null(defaults[[name]])
    set_field(self, name, if (is_done) value else check_setting(value, name))
  }
  self
}

# Adds a parameter of each shape that is not NULL, and initialises the layer.
with_parameters <- function(self, ...) {
  shapes <- list(...)
  for (name in names(shapes)) {
    self[[name]] <- if (!is.null(shapes[[name]])) nn_parameter(tch_empty(shapes[[name]]))
  }
  layer_resets[[self$.kind]](environment(self))
  self
}

refuse_unless <- function(is_supported, arg) {
  if (!is_supported) abort("unsupported", "`", arg, "` works only with its default value.")
}

check_divides <- function(self, part, whole) {
  if (self[[whole]] %% self[[part]] != 0) {
    abort(
      "argument", "`", whole, "` must be a multiple of `", part, "`, but they are ", self[[whole]],
      " and ", self[[part]], "."
    )
  }
}

# The initial values of linear layers and convolutions.
reset_affine <- function(self) {
  bound <- 1 / sqrt(fans_of(self$weight)[["fan_in"]])
  for (x in own_parts(self, "parameter")) fill_within(x, bound)
}
