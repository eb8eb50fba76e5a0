# Finds LLVM and cuda.h, and says how to link. LLVM_LINK=shared gives a small program that starts
# more slowly and needs LLVM wherever it runs.

locate = $(shell DFC_TOOLS='$(DFC_TOOLS)' LLVM_CONFIG='$(LLVM_CONFIG)' CUDA_HOME='$(CUDA_HOME)' \
    scripts/setup/check $(1))

LLVM := $(call locate,llvm)
LLVM_LINK ?= static
LLVM_COMPONENTS := nvptx x86codegen orcjit passes bitreader linker irreader

llvm_config = $(if $(LLVM),$(shell '$(LLVM)' $(1)))

TOOLCHAIN_INCLUDES := $(addprefix -isystem ,\
    $(filter-out /usr/include,$(call llvm_config,--includedir) $(call locate,cuda_headers)))
OWN_PTXAS := $(if $(wildcard $(DFC_TOOLS)/bin/ptxas),$(BUILD)/ptxas)

LLVM_LIBDIR = $(call llvm_config,--libdir)
# An LLVM from conda-forge comes with the C++ library that it was built against.
CXX_LIBRARY = $(firstword $(wildcard $(LLVM_LIBDIR)/gcc/*-conda-*/*/libstdc++.a) -lstdc++)

LINK_FLAGS = -no-pie -pthread -Wl,--gc-sections $(if $(shell command -v ld.lld),-fuse-ld=lld)
C_LIBRARIES := -lyaml -ljansson -lcrypto -larchive
LIBRARIES = $(LIBRARIES_$(LLVM_LINK)) -ldl -lm
# What libarchive needs for zip files; LLVM uses zstd too.
INDIRECT_LIBRARIES := -lnettle -lbz2 -llzma -lzstd -lz
LIBRARIES_static = $(call llvm_config,--link-static --libfiles $(LLVM_COMPONENTS)) \
    -Wl,-Bstatic $(C_LIBRARIES) $(INDIRECT_LIBRARIES) $(CXX_LIBRARY) -Wl,-Bdynamic -static-libgcc
LIBRARIES_shared = -Wl,-rpath,$(LLVM_LIBDIR) $(call llvm_config,--link-shared --libfiles) \
    $(C_LIBRARIES)
