// Comes before every .cu file, and after the definition of T, the type of the arrays' elements.
// Kernels read and write T, and compute in float.

// Neighbours that are loaded and stored by one instruction.
template <typename Element, int N>
struct alignas(sizeof(Element) * N) Pack {
  Element at[N];
};

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
