; Turns wide multiplications into circuits, and finds the inputs that give known outputs.
(declare-const a (_ BitVec 96))
(declare-const b (_ BitVec 96))
(assert (= (bvmul a #x00000000f1234567deadbeef) #x0123456789abcdef01234567))
(assert (= (bvmul a b) (bvadd a a a)))
(check-sat-using (then bit-blast simplify sat))
(get-value (a b))
