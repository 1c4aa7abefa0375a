//! The upstream dialects that convert to nn, and the attributes that they use.

use super::bytes_of;
use ipu_upstream::{Affine, AffineOperator};
use melior::ir::{Attribute, AttributeLike, operation::OperationRef};
use melior::{Context, dialect::DialectRegistry};
use mlir_sys::*;

unsafe extern "C" {
    fn ipuResourceBytes(attribute: MlirAttribute, bytes: *mut MlirStringRef) -> bool;
}

/// tosa is here because its lowerings leave dead ops behind.
///
/// # Safety
/// `registry` must be valid.
#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_insert_upstream_dialects(registry: MlirDialectRegistry) {
    // SAFETY: the handles are static, and the caller vouches for the registry.
    unsafe {
        for handle in [
            mlirGetDialectHandle__affine__(),
            mlirGetDialectHandle__arith__(),
            mlirGetDialectHandle__cf__(),
            mlirGetDialectHandle__linalg__(),
            mlirGetDialectHandle__math__(),
            mlirGetDialectHandle__ml_program__(),
            mlirGetDialectHandle__tensor__(),
            mlirGetDialectHandle__tosa__(),
        ] {
            mlirDialectHandleInsertDialect(handle, registry);
        }
    }
}

/// Lets the parser load them, which it does only for a file that uses them.
pub fn allow_upstream_dialects(context: &Context) {
    let registry = DialectRegistry::new();
    // SAFETY: the registry is alive.
    unsafe { ipu_insert_upstream_dialects(registry.to_raw()) };
    context.append_dialect_registry(&registry);
    // What a function uses of any other is refused by name.
    context.set_allow_unregistered_dialects(true);
}

/// The indexing maps of a structured op, whether it is named or generic.
pub fn indexing_maps<'c>(op: OperationRef<'c, 'c>) -> Option<Attribute<'c>> {
    // SAFETY: MLIR takes any op, and gives an attribute of the same context or null.
    unsafe { Attribute::from_option_raw(mlirLinalgGetIndexingMapsAttribute(op.to_raw())) }
}

/// The data of a `dense_resource<...>`, unless it was elided.
pub fn resource_bytes(attribute: Attribute) -> Option<Vec<u8>> {
    let mut bytes = super::string_ref("");
    // SAFETY: the glue takes any attribute, and points `bytes` into its context.
    unsafe { ipuResourceBytes(attribute.to_raw(), &mut bytes).then(|| bytes_of(bytes)) }
}

/// The results of an affine map.
pub fn affine_results(attribute: Attribute) -> Option<Vec<Affine>> {
    // SAFETY: the attribute is a map, and each index is below its number of results.
    attribute.is_affine_map().then(|| unsafe {
        let map = mlirAffineMapAttrGetValue(attribute.to_raw());
        let dimensions = mlirAffineMapGetNumDims(map) as usize;
        let result = |index| read_affine(mlirAffineMapGetResult(map, index), dimensions);
        (0..mlirAffineMapGetNumResults(map)).map(result).collect()
    })
}

/// # Safety
/// `expression` must be valid.
unsafe fn read_affine(expression: MlirAffineExpr, dimensions: usize) -> Affine {
    // SAFETY: each accessor follows the test for its kind, and what is left is binary.
    unsafe {
        if mlirAffineExprIsADim(expression) {
            return Affine::Input(mlirAffineDimExprGetPosition(expression) as usize);
        } else if mlirAffineExprIsASymbol(expression) {
            let position = mlirAffineSymbolExprGetPosition(expression) as usize;
            return Affine::Input(dimensions + position);
        } else if mlirAffineExprIsAConstant(expression) {
            return Affine::Constant(mlirAffineConstantExprGetValue(expression));
        }
        let operator = match () {
            () if mlirAffineExprIsAAdd(expression) => AffineOperator::Add,
            () if mlirAffineExprIsAMul(expression) => AffineOperator::Mul,
            () if mlirAffineExprIsAMod(expression) => AffineOperator::Mod,
            () if mlirAffineExprIsAFloorDiv(expression) => AffineOperator::FloorDiv,
            () => AffineOperator::CeilDiv,
        };
        let sides =
            [mlirAffineBinaryOpExprGetLHS(expression), mlirAffineBinaryOpExprGetRHS(expression)];
        Affine::Binary(operator, Box::new(sides.map(|side| read_affine(side, dimensions))))
    }
}
