// Every dtype, one row each. R reads this table too. The includer defines DTYPE(), whose columns
// are the fields of ct_dtype_info in core/dtype.h, after the name of the constant.

// clang-format off
DTYPE(BOOL,    "bool",    "logical", "Byte",   1, BOOL,    UINT8,   0,         1,         1,  1,         0, "b1", "BOOL")
DTYPE(UINT8,   "uint8",   "uint8",   "Byte",   1, INTEGER, UINT8,   0,         UINT8_MAX, 8,  UINT8_MAX, 1, "u1", "U8")
DTYPE(INT8,    "int8",    "int8",    "Char",   1, INTEGER, INT32,   INT8_MIN,  INT8_MAX,  7,  INT8_MAX,  2, "i1", "I8")
DTYPE(INT16,   "int16",   "short",   "Short",  2, INTEGER, INT32,   INT16_MIN, INT16_MAX, 15, INT16_MAX, 3, "i2", "I16")
DTYPE(INT32,   "int32",   "int",     "Int",    4, INTEGER, INT32,   INT32_MIN, INT32_MAX, 31, INT32_MAX, 4, "i4", "I32")
DTYPE(INT64,   "int64",   "long",    "Long",   8, INTEGER, INT64,   INT64_MIN, INT64_MAX, 63, 0x1p63,    5, "i8", "I64")
DTYPE(FLOAT16, "float16", "half",    "Half",   2, FLOAT,   FLOAT32, 0,         0,         11, 65504,     6, "f2", "F16")
DTYPE(FLOAT32, "float32", "float",   "Float",  4, FLOAT,   FLOAT32, 0,         0,         24, FLT_MAX,   7, "f4", "F32")
DTYPE(FLOAT64, "float64", "double",  "Double", 8, FLOAT,   FLOAT64, 0,         0,         53, DBL_MAX,   8, "f8", "F64")
DTYPE(BFLOAT16, "bfloat16", "bfloat16", "BFloat16", 2, FLOAT, FLOAT32, 0,       0,         8,  0x1.FEp127, 9, "",  "BF16")
DTYPE(COMPLEX64,  "complex64",  "cfloat",  "ComplexFloat",  8,  COMPLEX, COMPLEX64,  0, 0, 24, FLT_MAX, 10, "c8",  "C64")
DTYPE(COMPLEX128, "complex128", "cdouble", "ComplexDouble", 16, COMPLEX, COMPLEX128, 0, 0, 53, DBL_MAX, 11, "c16", "")
// clang-format on

#undef DTYPE
