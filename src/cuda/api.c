// Finding the driver, NVRTC and cuBLAS at run time.
#include "cuda/api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define DRIVER "nvcuda.dll"
#define NVRTC "nvrtc64_%d0_0.dll"
#define CUBLAS "cublas64_%d.dll"
#define FOLDERS "bin", "bin/x64"
#define open_path(path) ((void *)LoadLibraryExA(path, NULL, LOAD_WITH_ALTERED_SEARCH_PATH))
#define find_symbol(library, name) ((void *)GetProcAddress(library, name))
#else
#include <dlfcn.h>
#define DRIVER "libcuda.so.1"
#define NVRTC "libnvrtc.so.%d"
#define CUBLAS "libcublas.so.%d"
#define FOLDERS "lib64", "lib"
#define open_path(path) dlopen(path, RTLD_LAZY | RTLD_LOCAL)
#define find_symbol dlsym
#endif

enum { OLDEST = 12, NEWEST = 13 };

ct_cuda_api ct_cu;

bool ct_cuda_check(unsigned status, const char *action) {
  const char *text;
  if (status == 0)
    return true;
  if (ct_cu.cuGetErrorString_(status, &text) != 0)
    text = "unknown error";
  return CT_FAIL(status == CT_CUDA_ERROR_OUT_OF_MEMORY ? CT_ERROR_MEMORY : CT_ERROR_DEVICE,
                 "CUDA could not %s: %s (%u).", action, text, status);
}

// On the system's search path, or else in a toolkit's folder.
static void *open_library(const char *name) {
  const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
  const char *folders[] = {FOLDERS};
  void *library = open_path(name);
  for (int i = 0; i < 6 && !library; i++) {
    char path[4096];
    if (roots[i / 2] && snprintf(path, sizeof path, "%s/%s/%s", roots[i / 2], folders[i % 2],
                                 name) < (int)sizeof path)
      library = open_path(path);
  }
  return library;
}

static bool find_entry(void *library, const char *title, const char *symbol, void *member) {
  void *address = find_symbol(library, symbol);
  memcpy(member, &address, sizeof address);
  return address || CT_FAIL(CT_ERROR_DEVICE, "%s is too old: it has no %s().", title, symbol);
}

#define BIND(name, version, ...) &&find_entry(library, title, #name #version, &ct_cu.name##_)

static bool load_driver(int *device_count, int *version) {
  const char *title = "The NVIDIA driver";
  void *library = open_path(DRIVER);
  if (!library)
    return CT_FAIL(CT_ERROR_DEVICE, "%s (" DRIVER ") was not found.", title);
  if (!(true CT_DRIVER_ENTRIES(BIND)) || !ct_cuda_check(ct_cu.cuInit_(0), "start") ||
      !ct_cuda_check(ct_cu.cuDriverGetVersion_(version), "start") ||
      !ct_cuda_check(ct_cu.cuDeviceGetCount_(device_count), "count the GPUs"))
    return false;
  if ((*version /= 1000) < OLDEST)
    return CT_FAIL(CT_ERROR_DEVICE, "%s is for CUDA %d, and %d or later is needed.", title,
                   *version, OLDEST);
  return *device_count > 0 || CT_FAIL(CT_ERROR_DEVICE, "%s sees no GPU.", title);
}

// The latest version that the driver can serve.
static void *open_toolkit_library(bool is_nvrtc, const char *title, int *version) {
  char name[64];
  for (int tried = *version; tried >= OLDEST; tried--) {
    snprintf(name, sizeof name, is_nvrtc ? NVRTC : CUBLAS, tried);
    void *library = open_library(name);
    if (library) {
      *version = tried;
      return library;
    }
  }
  snprintf(name, sizeof name, is_nvrtc ? NVRTC : CUBLAS, *version);
  return CT_FAIL_NULL(CT_ERROR_DEVICE,
                      "%s (%s) was not found. Install the CUDA Toolkit %d, or set CUDA_HOME.",
                      title, name, *version);
}

bool ct_cuda_load(int *device_count, int *toolkit_version) {
  if (!load_driver(device_count, toolkit_version))
    return false;
  int cublas_version = *toolkit_version = *toolkit_version < NEWEST ? *toolkit_version : NEWEST;
  const char *title = "NVRTC";
  void *library = open_toolkit_library(true, title, toolkit_version);
  if (!(library CT_NVRTC_ENTRIES(BIND)))
    return false;
  library = open_toolkit_library(false, title = "cuBLAS", &cublas_version);
  return library CT_CUBLAS_ENTRIES(BIND);
}
